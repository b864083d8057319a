// The tests take each framework's recipe from the manual, so that the two cannot differ.
import { readFileSync } from 'node:fs';
import { parse } from 'yaml';
import { inRepository } from '../../harness/programs/repository.ts';

const MANUAL = 'docs/applications.md';

export interface Recipe {
  readonly annotations: Record<string, string>;
  readonly env: { name: string; value: string }[];
  readonly args: string[];
  readonly files: { name: string; text: string; append: boolean }[];
}

export const NO_RECIPE: Recipe = { annotations: {}, env: [], args: [], files: [] };

/**
 * Reads the code blocks under a heading of the manual. A YAML block is part of a Knative Service. Any other block
 * starts with a comment that says `FILE`, if it is the whole file, or `Add to FILE`.
 */
export function recipeFor(heading: string): Recipe {
  const sections = readFileSync(inRepository(MANUAL), 'utf8').split(/^#{2,3} /m);
  const section = sections.find((text) => text.startsWith(`${heading}\n`)) ?? '';
  const blocks = [...section.matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  if (blocks.length === 0) throw new Error(`${MANUAL} has no code block under the heading "${heading}"`);

  let service = {};
  const files = [];
  for (const [, language, text] of blocks) {
    if (language === 'yaml') {
      service = parse(text);
      continue;
    }
    const comment = /^(?:#|\/\/) (Add to )?(\S+)\n/.exec(text);
    if (!comment) throw new Error(`${MANUAL}: a block under "${heading}" must name its file in its first line`);
    files.push({ name: comment[2], text, append: comment[1] !== undefined });
  }
  const { env = [], args = [] } = service.spec?.template.spec.containers[0] ?? {};
  return { annotations: service.metadata?.annotations ?? {}, env, args, files };
}
