import { FIGURES, median, type Results } from './figures.ts';
import { rounded } from './report.ts';

const PANELS = ['ready', 'memory'] as const;
const COLOURS: Record<string, string> = { peer: '#8c959f', default: '#0969da', shards: '#1a7f37' };
const [PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, TOP] = [430, 130, 240, 18, 40];

/** An SVG of two figures: a bar for each contender at each size, on a linear scale. */
export function chart(results: Results, contenders: readonly string[], sizes: readonly number[]): string {
  const text = (x: number, y: number, content: string | number, more = '') =>
    `<text x="${x}" y="${y}"${more}>${content}</text>`;
  let height = 0;
  const panels = PANELS.flatMap((figure, index) => {
    const left = 12 + index * PANEL_WIDTH;
    const measured = sizes.map((size) => contenders.flatMap((name) => results.find(figure, size, name) ?? []));
    const longest = Math.max(...measured.flat().map(({ samples }) => median(samples)));
    const parts = [text(left, 22, FIGURES[figure], ' font-weight="bold"')];
    let y = TOP;
    for (const group of measured) {
      for (const [row, { contender, size, samples }] of group.entries()) {
        const width = Math.max(1, Math.round((median(samples) / longest) * BAR_WIDTH));
        if (row === 0) parts.push(text(left, y + 12, size.toLocaleString('en')));
        parts.push(
          text(left + LABEL_WIDTH - 6, y + 12, contender, ' text-anchor="end"'),
          `<rect x="${left + LABEL_WIDTH}" y="${y}" width="${width}" height="14" fill="${COLOURS[contender]}"/>`,
          text(left + LABEL_WIDTH + width + 5, y + 12, rounded(median(samples))),
        );
        y += ROW_HEIGHT;
      }
      y += ROW_HEIGHT / 2;
    }
    height = Math.max(height, y);
    return parts;
  });
  const size = `width="${PANELS.length * PANEL_WIDTH}" height="${height}"`;
  const opening = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13">`;
  return [opening, `<rect ${size} fill="#fff"/>`, ...panels, '</svg>\n'].join('\n');
}
