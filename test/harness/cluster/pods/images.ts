import { readdirSync } from 'node:fs';
import { basename, join, resolve } from 'node:path';
import type { Programs } from '../../programs/programs.ts';
import { inRepository, typescriptCommand } from '../../programs/repository.ts';
import type { Argv } from '../../programs/run.ts';

/** Entry points, by the last path segment of an image's name. */
export type Images = Readonly<Record<string, Argv>>;

export function builtInImages({ envoy, knativeFolder }: Programs): Images {
  const dist = resolve(process.env.PORTICO_DIST || inRepository('dist'));
  const knative = knativeFolder ? readdirSync(knativeFolder).map((name) => [name, [join(knativeFolder, name)]]) : [];
  return {
    ...Object.fromEntries(knative),
    envoy: [envoy],
    'net-portico': [process.execPath, join(dist, 'cli/main.js')],
    hello: typescriptCommand(inRepository('test/harness/cluster/hello.ts')),
  };
}

export function imageName(image: string): string {
  return basename(image).replace(/[:@].*/, '');
}

/** Splits a container's command line into a program on this machine and its arguments. */
export function resolveCommand(images: Images, image: string, command: string[], args: string[]): [string[], string[]] {
  const name = imageName(image);
  const entryPoint = images[name];
  if (!entryPoint)
    throw new Error(`No program stands for the image "${image}". Known: ${Object.keys(images).join(', ')}`);
  const [program, ...rest] = command;
  if (program === undefined || basename(program) === name) return [[...entryPoint], [...rest, ...args]];
  return [[], [...command, ...args]];
}
