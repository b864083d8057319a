// One visit to a page: all that the checks need to know of the application.
import type { Answer, Client } from './client.ts';
import { FRAMEWORKS, recipeOf, type Step } from './frameworks.ts';
import { MISSING_PATH, type Mount } from './mount.ts';
import { fetchScripts, type Page, readPage, type Script } from './page.ts';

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
  readonly framework: string | undefined;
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
    framework: framework?.name,
    recipe: recipeOf(framework, mount.prefix),
    isCut: isCut || page.isCut || client.hasCutBody,
  };
}
