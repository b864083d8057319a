import { availableParallelism, cpus, totalmem } from 'node:os';
import { type Comparison, FIGURES, type Figure, median, type Ratio, type Results } from './figures.ts';

export function mediansTable(results: Results, contenders: readonly string[], sizes: readonly number[]): string {
  return table(contenders, sizes, (figure, size) =>
    contenders.map((name) => {
      const result = results.find(figure, size, name);
      return result ? rounded(median(result.samples)) : '';
    }),
  );
}

export function ratiosTable(results: Results, comparisons: readonly Comparison[], sizes: readonly number[]): string {
  const titles = comparisons.map((comparison) => comparison.join(' / '));
  return table(titles, sizes, (figure, size) =>
    comparisons.map((comparison) => describeRatio(results.ratio(figure, size, comparison))),
  );
}

/** A Markdown table, with a row for each figure and size that has a value. */
function table(
  titles: readonly string[],
  sizes: readonly number[],
  cellsOf: (figure: Figure, size: number) => string[],
): string {
  const header = ['Measure', 'Services', ...titles];
  const rows = (Object.keys(FIGURES) as Figure[]).flatMap((figure) =>
    sizes.flatMap((size, step) => {
      const cells = cellsOf(figure, size);
      const services = figure === 'burst' ? `${sizes[step - 1] ?? 0} to ${size}` : String(size);
      return cells.some(Boolean) ? [[FIGURES[figure], services, ...cells]] : [];
    }),
  );
  const widths = header.map((_, column) => Math.max(...[header, ...rows].map((row) => row[column]?.length ?? 0)));
  const line = (row: string[]) =>
    `| ${row.map((text, column) => text[column ? 'padStart' : 'padEnd'](widths[column] ?? 0)).join(' | ')} |`;
  const rule = widths.map((width, column) => (column ? ':'.padStart(width, '-') : '-'.repeat(width)));
  return [header, rule, ...rows].map(line).join('\n');
}

export function json(
  results: Results,
  comparisons: readonly Comparison[],
  options: object,
  failures: readonly string[],
): string {
  const machine = { cpu: cpus()[0]?.model, cores: availableParallelism(), memoryGiB: Math.round(totalmem() / 2 ** 30) };
  const figures = results.all.map((result) => {
    const own = comparisons.filter(([contender]) => contender === result.contender);
    const ratios = own.map((comparison) => [comparison[1], results.ratio(result.figure, result.size, comparison)]);
    return {
      ...result,
      title: FIGURES[result.figure],
      median: median(result.samples),
      ratios: Object.fromEntries(ratios),
    };
  });
  return `${JSON.stringify({ date: new Date(), machine, node: process.version, options, failures, figures }, null, 2)}\n`;
}

export function rounded(value: number): string {
  return value >= 100 ? value.toFixed(0) : value.toPrecision(3);
}

function describeRatio(ratio: Ratio | undefined): string {
  if (!ratio) return '';
  const digits = (value: number) => value.toFixed(value < 0.1 ? 3 : 2);
  return digits(ratio.median) + (ratio.quartiles ? ` (${ratio.quartiles.map(digits).join(' to ')})` : '');
}
