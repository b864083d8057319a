// One visit to a page: what the gateway's redirects tell of its mount, and all that the checks need of the application.
import { type Answer, type Client, isUnder } from './client.ts';
import { FRAMEWORKS, type Framework, recipeOf, type Step } from './frameworks.ts';
import { fetchScripts, type Page, readPage, type Script } from './page.ts';

/** No application has this path. */
const MISSING_PATH = '/net-portico-check-missing';
const MAX_DEPTH = 8;

export interface Mount {
  /** The mount's path, without a final slash. */
  readonly prefix: string;
  /** Whether the gateway removes the prefix from requests. */
  readonly strips: boolean;
  readonly redirectsStrays: boolean;
}

/** The gateway adds the final slash only where it strips the prefix. Its redirect, unlike most, has no content. */
function addsFinalSlash({ url, status, type, location }: Answer): boolean {
  return status === 308 && type === '' && location?.pathname === `${url.pathname}/`;
}

/** Finds the mount in which `url` lies. If the gateway shows no sign of one, the whole path is taken for it. */
export async function findMount(client: Client, url: URL): Promise<Mount> {
  const { status, location } = await client.probe(MISSING_PATH, url);
  if (status === 307 && location?.pathname.endsWith(MISSING_PATH)) {
    const prefix = location.pathname.slice(0, -MISSING_PATH.length);
    if (prefix && isUnder(prefix, url.pathname)) {
      return { prefix, strips: addsFinalSlash(await client.get(prefix)), redirectsStrays: true };
    }
  }
  const whole = url.pathname.replace(/\/$/, '');
  const segments = whole.split('/');
  for (let depth = 1; depth < Math.min(segments.length - 1, MAX_DEPTH); depth++) {
    const prefix = segments.slice(0, depth + 1).join('/');
    if (addsFinalSlash(await client.probe(prefix))) return { prefix, strips: true, redirectsStrays: false };
  }
  return { prefix: whole, strips: addsFinalSlash(await client.get(whole)), redirectsStrays: false };
}

export interface Visit {
  readonly client: Client;
  readonly mount: Mount;
  readonly answer: Answer;
  readonly page: Page;
  readonly scripts: readonly Script[];
  /** The text of all scripts, those in the page too. */
  readonly code: string;
  /** Whether a path that cannot exist gets the very same page. */
  readonly servesAnyPath: boolean;
  readonly framework: Framework | undefined;
  /** How this application is told its path. */
  readonly recipe: readonly Step[];
  /** Whether a limit left some of it unread. */
  readonly isCut: boolean;
}

export async function visitPage(client: Client, mount: Mount, answer: Answer): Promise<Visit> {
  const page = readPage(answer);
  const missing = await client.get(mount.prefix + MISSING_PATH);
  const { scripts, isCut } = await fetchScripts(client, mount.prefix, page);
  const code = [page.inlineScripts, ...scripts.map(({ body }) => body)].join('\n');
  const texts = [answer.body, missing.body, code];
  const framework = FRAMEWORKS.find(({ marks }) => marks.every((mark) => texts.some((text) => mark.test(text))));
  return {
    client,
    mount,
    answer,
    page,
    scripts,
    code,
    servesAnyPath: missing.body === answer.body,
    framework,
    recipe: recipeOf(framework, answer.url.origin, mount.prefix),
    isCut: isCut || page.isCut || client.hasCutBody,
  };
}
