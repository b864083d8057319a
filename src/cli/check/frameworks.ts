// How the frameworks that we test are told their path. A framework never decides whether there is a problem: it only
// makes the fix exact. docs/applications.md has the same recipes.
import { PREFIX_ANNOTATION } from '../../api/names.ts';

export interface Step {
  /** `annotation`, `environment` or `argument` of the Knative Service, or a place in the application's source. */
  readonly where: string;
  readonly set: string;
}

interface Framework {
  readonly name: string;
  /** Each of these is in the page, in its scripts, or in the answer for a missing path. */
  readonly marks: readonly RegExp[];
  /** The steps, each as its place and its setting. `/PREFIX` stands for the mount's prefix. */
  readonly recipe: readonly (readonly [string, string])[];
}

const KEEP = ['annotation', `${PREFIX_ANNOTATION}: keep`] as const;
const UVICORN = ['environment', 'UVICORN_ROOT_PATH=/PREFIX'] as const;
const VITE_BASE = ['vite.config.js', "base: '/PREFIX/'"] as const;
const VITE = /<script type="module" crossorigin src="[^"]{0,200}\/assets\//;

/** The first that matches counts, so one that is built on another comes before it. */
export const FRAMEWORKS: readonly Framework[] = [
  {
    name: 'JupyterLab',
    marks: [/id="jupyter-config-data"/],
    recipe: [['argument', '--ServerApp.base_url=/PREFIX'], KEEP],
  },
  { name: 'Nuxt', marks: [/id="__nuxt"/], recipe: [['environment', 'NUXT_APP_BASE_URL=/PREFIX/'], KEEP] },
  { name: 'Next.js', marks: [/\/_next\/static\//], recipe: [['next.config.mjs', "basePath: '/PREFIX'"], KEEP] },
  { name: 'Gradio', marks: [/window\.gradio_config/], recipe: [['environment', 'GRADIO_ROOT_PATH=/PREFIX']] },
  {
    name: 'Vite with React Router',
    marks: [VITE, /__reactRouterVersion/],
    recipe: [VITE_BASE, ['createBrowserRouter()', "basename: '/PREFIX/'"]],
  },
  {
    name: 'Vite with Vue Router',
    marks: [VITE, /router-link-exact-active/],
    recipe: [VITE_BASE, ['createWebHistory()', "'/PREFIX/'"]],
  },
  { name: 'Vite', marks: [VITE], recipe: [VITE_BASE] },
  {
    name: 'Spring Boot',
    marks: [/Whitelabel Error Page|"timestamp":"[^"]{1,40}","status":404/],
    // Spring Boot 4.2 and later ignore X-Forwarded-Prefix without the second variable.
    recipe: [
      ['environment', 'SERVER_FORWARD_HEADERS_STRATEGY=framework'],
      ['environment', 'SERVER_REQUEST_HEADER_FORWARDED_USEPREFIX=true'],
    ],
  },
  { name: 'MCP over SSE, in Python', marks: [/^data: \S{1,200}\?session_id=/m], recipe: [UVICORN] },
  { name: 'FastAPI', marks: [/\{"detail":"Not Found"\}/], recipe: [UVICORN] },
  {
    name: 'Django',
    marks: [/csrfmiddlewaretoken|<h1>Not Found<\/h1><p>The requested resource was not found/],
    recipe: [
      ['settings.py', 'FORCE_SCRIPT_NAME = "/PREFIX"'],
      ['settings.py', 'STATIC_URL = "/PREFIX/static/"'],
    ],
  },
  {
    name: 'Rails',
    marks: [/name="csrf-param" content="authenticity_token"/],
    recipe: [
      ['environment', 'RAILS_RELATIVE_URL_ROOT=/PREFIX'],
      ['the "run" line of config.ru', "map('/PREFIX') { run Rails.application }"],
      KEEP,
    ],
  },
  {
    name: 'Flask',
    marks: [/If you entered the URL manually please check your spelling/],
    recipe: [
      ['app.py', 'from werkzeug.middleware.proxy_fix import ProxyFix'],
      ['app.py', 'app.wsgi_app = ProxyFix(app.wsgi_app, x_for=0, x_prefix=1)'],
    ],
  },
];

const ANY_FRAMEWORK = [["the framework's setting for a base path, root path or URL prefix", '/PREFIX/']] as const;

export function recipeOf(framework: Framework | undefined, prefix: string): Step[] {
  const recipe = framework?.recipe ?? ANY_FRAMEWORK;
  return recipe.map(([where, setting]) => ({ where, set: setting.replace('/PREFIX', () => prefix) }));
}
