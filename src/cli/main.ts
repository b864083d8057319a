#!/usr/bin/env node
import { Command } from 'commander';
import { RELEASE } from '../api/names.ts';
import { checkCommand } from './check/command.ts';
import { doctorCommand, explainCommand, routesCommand, statusCommand, topCommand } from './inspect.ts';
import { renderCommand } from './render.ts';
import { controllerCommand, devCommand, signInCommand } from './serve.ts';
import { examples, printable } from './terminal.ts';

// Each command imports its implementation only when it runs, so that no command waits for another's modules to load.
const program = new Command('net-portico')
  .description('A Knative ingress plugin that gives every Service a path on one shared host.')
  .version(RELEASE)
  .addHelpText(
    'after',
    examples({
      'Why does this URL give 404?': 'net-portico explain https://apps.example.com/shop/cart/',
      'Why does my application misbehave at its path?': 'net-portico check https://apps.example.com/shop/cart/',
      'Whose requests are failing?': 'net-portico top',
      'Is the installation sound?': 'net-portico doctor',
      'Try it without a cluster': 'net-portico dev examples/',
      'Check manifests in CI': 'net-portico render manifests/',
      "A command's options, examples and exit status": 'net-portico explain --help',
    }),
  )
  .showHelpAfterError('(--help shows examples)')
  // Status 1 means that a command found a problem, so a mistyped command line ends with status 2.
  .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : 2));

const commands = [
  explainCommand,
  checkCommand,
  routesCommand,
  statusCommand,
  topCommand,
  doctorCommand,
  renderCommand,
  devCommand,
  controllerCommand,
  signInCommand,
];
for (const command of commands) program.addCommand(command().copyInheritedSettings(program));

// A reader such as `head` may close the pipe before the output ends, which is not a failure.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? undefined : 2));

try {
  await program.parseAsync();
} catch (error) {
  console.error(printable(`net-portico: ${error instanceof Error ? error.message : error}`));
  process.exit(2);
}
