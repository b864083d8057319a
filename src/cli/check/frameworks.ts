// How known frameworks are told their path. This makes a fix exact, and adds what no page can show. docs/applications.md
// has the same recipes.
import { PREFIX_ANNOTATION } from '../../api/names.ts';

export interface Step {
  /** `annotation`, `environment` or `argument` of the Knative Service, or a place in the application's source. */
  readonly where: string;
  readonly set: string;
}

export interface Framework {
  readonly name: string;
  /** Each of these is in the page, in its scripts, or in the answer for a missing path. */
  readonly marks: readonly RegExp[];
  /** The steps, each as its place and its setting. `ORIGIN/PREFIX` stands for the mount's URL, `/PREFIX` for its path. */
  readonly recipe: readonly (readonly [string, string])[];
  /** How it fails without its recipe, if that lies behind a login or in scripts that are loaded later. */
  readonly hiddenFault?: string;
}

const KEEP = ['annotation', `${PREFIX_ANNOTATION}: keep`] as const;
const UVICORN = ['environment', 'UVICORN_ROOT_PATH=/PREFIX'] as const;
const VITE_BASE = ['vite.config.js', "base: '/PREFIX/'"] as const;
const VITE = /<script type="module" crossorigin src="[^"]{0,200}\/assets\//;

/** The first that matches counts, so one that is built on another comes before it. */
export const FRAMEWORKS: readonly Framework[] = [
  {
    name: 'Voilà',
    marks: [/id="jupyter-config-data"/, /window\.voila_finish/],
    recipe: [['argument', '--base_url=/PREFIX/'], KEEP],
    hiddenFault: "opens its kernel's WebSocket outside the mount, with no Referer to be led back by",
  },
  {
    name: 'JupyterLab',
    marks: [/id="jupyter-config-data"/, /"appName": ?"JupyterLab"/],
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
    name: 'WordPress',
    marks: [/<link rel=.https:\/\/api\.w\.org\/|wp-login\.php. method=/],
    recipe: [
      ['wp-config.php', "define('WP_HOME', 'ORIGIN/PREFIX'); define('WP_SITEURL', WP_HOME);"],
      ['wp-config.php', "$_SERVER['REQUEST_URI'] = '/PREFIX' . $_SERVER['REQUEST_URI'];"],
    ],
    hiddenFault: 'moves the address of its admin pages out of the mount',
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

export const ANY_FRAMEWORK_SETTING = "the framework's setting for a base path, root path or URL prefix";

export function recipeOf(framework: Framework | undefined, origin: string, prefix: string): Step[] {
  const recipe = framework?.recipe ?? [[ANY_FRAMEWORK_SETTING, '/PREFIX/']];
  const filled = (setting: string) => setting.replace(/(ORIGIN)?\/PREFIX/, (_, full) => (full ? origin : '') + prefix);
  return recipe.map(([where, setting]) => ({ where, set: filled(setting) }));
}
