import { InvalidArgumentError, Option } from 'commander';

const CONTROLS = /[^\P{Cc}\n]/gu;
const hexOf = (control: string) => control.charCodeAt(0).toString(16).padStart(2, '0');

/** Escapes control characters. Tenants choose much of what is printed, and must not control the operator's terminal. */
export function printable(text: string): string {
  return text.replace(CONTROLS, (control) => `\\x${hexOf(control)}`);
}

/** `JSON.stringify` escapes only the control characters below U+0020. */
function printableJson(value: unknown): string {
  return JSON.stringify(value, undefined, 2).replace(CONTROLS, (control) => `\\u00${hexOf(control)}`);
}

export function print<T>(format: string, report: T, asText: (report: T) => string): void {
  const text = format === 'text' ? printable(asText(report)) : printableJson(report);
  if (text) process.stdout.write(`${text}\n`);
}

export function warn(message: string): void {
  console.error(printable(`warning: ${message}`));
}

/** Aligns rows in columns. A cell of the last column may have several lines, which are indented to that column. */
export function columns(rows: readonly (readonly string[])[]): string {
  const widths = rows.reduce<number[]>(
    (most, row) => row.map((cell, index) => Math.max(most[index] ?? 0, cell.length)),
    [],
  );
  const line = (row: readonly string[]) => {
    const start = row.slice(0, -1).reduce((text, cell, index) => text + cell.padEnd((widths[index] ?? 0) + 2), '');
    return (start + row.at(-1)?.replaceAll('\n', `\n${' '.repeat(start.length)}`)).trimEnd();
  };
  return rows.map(line).join('\n');
}

/** Runs `stop` on the first signal that asks the process to end, and then ends it. */
export function stopOnSignal(stop: () => Promise<void>): void {
  let stopping = false;
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(signal, () => {
      // Under npm, Ctrl-C arrives twice: once from the terminal, and once forwarded by npm.
      if (stopping) return;
      stopping = true;
      void stop().finally(() => process.exit(0));
    });
  }
}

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
