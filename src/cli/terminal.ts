/** Escapes control characters. Tenants choose much of what is printed, and must not control the operator's terminal. */
export function printable(text: string): string {
  return text.replace(/[^\P{Cc}\n]/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`);
}

export function print<T>(format: string, report: T, asText: (report: T) => string): void {
  const text = format === 'text' ? printable(asText(report)) : JSON.stringify(report, undefined, 2);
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
