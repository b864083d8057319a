import { InvalidArgumentError, Option } from 'commander';

export function wholeNumber(max: number): (text: string) => number {
  return (text) => {
    if (/^\s*\d+\s*$/.test(text) && Number(text) <= max) return Number(text);
    throw new InvalidArgumentError(`Expected a whole number from 0 to ${max}.`);
  };
}

export function portOption(flag: string, description: string, port: number): Option {
  return new Option(`${flag} <port>`, description).default(port).argParser(wholeNumber(65535));
}

export function outputOption(...more: string[]): Option {
  return new Option('-o, --output <format>', 'the format').choices(['text', 'json', ...more]).default('text');
}

/** The end of a command's help: each example is a comment and its command line. */
export function examples(pairs: Record<string, string>, exitCodes?: string): string {
  const lines = Object.entries(pairs).map(([purpose, command]) => `  # ${purpose}\n  ${command}\n`);
  return `\nExamples:\n${lines.join('\n')}${exitCodes ? `\nExit status: ${exitCodes}; 2 if it could not run.` : ''}`;
}
