#!/usr/bin/env node
import { readFileSync } from 'node:fs';
import { Command } from 'commander';
import { z } from 'zod';
import { controllerCommand } from './controller.ts';
import { devCommand } from './dev.ts';

const { version } = z
  .object({ version: z.string() })
  .parse(JSON.parse(readFileSync(new URL('../../package.json', import.meta.url), 'utf8')));

// Each command imports its work only when it runs, so that none pays for another's start-up.
const program = new Command('net-portico')
  .description('A Knative ingress plugin that gives every Service a path on one shared host.')
  .version(version)
  .addCommand(controllerCommand())
  .addCommand(devCommand());

try {
  await program.parseAsync();
} catch (error) {
  console.error(`net-portico: ${error instanceof Error ? error.message : error}`);
  process.exit(2);
}
