import { availableParallelism, cpus, totalmem } from 'node:os';
import { FIGURES, type Figure, median, type Result, type Results } from './figures.ts';

/** A Markdown table of medians, with each layout's ratio to the peer. */
export function table(results: Results, contenders: readonly string[], sizes: readonly number[]): string {
  const compared = contenders.includes('peer') ? contenders.filter((name) => name !== 'peer') : [];
  const header = ['Measure', 'Services', ...contenders, ...compared.map((name) => `${name} / peer`)];
  const rows = (Object.keys(FIGURES) as Figure[]).flatMap((figure) =>
    sizes.flatMap((size, step) => {
      const cell = (name: string, format: (result: Result) => string) => {
        const result = results.find(figure, size, name);
        return result ? format(result) : '';
      };
      const medians = contenders.map((name) => cell(name, ({ samples }) => rounded(median(samples))));
      const ratios = compared.map((name) => cell(name, (result) => ratio(results.ratioToPeer(result))));
      const services = figure === 'burst' ? `${sizes[step - 1] ?? 0} to ${size}` : String(size);
      return medians.some(Boolean) ? [[FIGURES[figure], services, ...medians, ...ratios]] : [];
    }),
  );
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (row: string[]) =>
    `| ${row.map((text, column) => text[column ? 'padStart' : 'padEnd'](widths[column] ?? 0)).join(' | ')} |`;
  const rule = widths.map((width, column) => (column ? ':'.padStart(width, '-') : '-'.repeat(width)));
  return [header, rule, ...rows].map(line).join('\n');
}

export function json(results: Results, options: object, failures: readonly string[]): string {
  const machine = { cpu: cpus()[0]?.model, cores: availableParallelism(), memoryGiB: Math.round(totalmem() / 2 ** 30) };
  const figures = results.all.map((result) => ({
    ...result,
    title: FIGURES[result.figure],
    median: median(result.samples),
    ratioToPeer: results.ratioToPeer(result),
  }));
  return `${JSON.stringify({ date: new Date(), machine, node: process.version, options, failures, figures }, null, 2)}\n`;
}

export function rounded(value: number): string {
  return value >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

function ratio(value: number | undefined): string {
  if (value === undefined) return '';
  return value <= 0.5 ? `1/${(1 / value).toFixed(1)}` : value.toFixed(2);
}
