// Does to a sample what a team does with the steps that `net-portico check` prints.
import { appendFile, readdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import type { Step } from '../../../src/cli/check/frameworks.ts';

const OF_THE_SERVICE = ['annotation', 'environment', 'argument'];

/** Sorts steps into the parts of a Knative Service, and the edits of the application's source. */
export function sortSteps(steps: readonly Step[]) {
  const settings = (place: string) => steps.filter(({ where }) => where === place).map(({ set }) => set);
  return {
    annotations: parse(settings('annotation').join('\n')) ?? {},
    env: Object.fromEntries(settings('environment').map((variable) => variable.split('='))),
    args: settings('argument'),
    edits: steps.filter(({ where }) => !OF_THE_SERVICE.includes(where)),
  };
}

/** A line of Python is added to its file. In JavaScript, a sample marks each place with a comment that names it. */
export async function edit(folder: string, { where, set }: Step): Promise<void> {
  if (where.endsWith('.py')) return appendFile(join(folder, where), `${set}\n`);
  const mark = `/* ${where} */`;
  for (const name of await readdir(folder, { recursive: true })) {
    const text = /\.m?js$/.test(name) ? await readFile(join(folder, name), 'utf8') : '';
    if (text.includes(mark)) return writeFile(join(folder, name), text.replace(mark, set));
  }
  throw new Error(`The sample has no place "${where}" for ${set}`);
}
