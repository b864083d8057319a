// The manual as a reader meets it: its links lead somewhere, and the README leads to every page.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';

const inDocs = readdirSync('docs', { recursive: true })
  .filter((name) => name.endsWith('.md'))
  .map((name) => join('docs', name));

const proseOf = (page) => readFileSync(page, 'utf8').replace(/^ *```[\s\S]*?^ *```/gm, '');

/** GitHub makes an anchor from a heading by dropping its punctuation and joining its words with hyphens. */
const anchorsOf = (page) =>
  [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );

function linksOf(page) {
  return [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
    file: path === '' ? page : join(dirname(page), path),
    anchor,
  }));
}

test('every link leads to a file and a heading that exist', (t) => {
  const broken = ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...inDocs].flatMap((page) =>
    linksOf(page)
      .filter(({ file, anchor }) => !existsSync(file) || (anchor && !anchorsOf(file).includes(anchor)))
      .map(({ file, anchor }) => `${page} links to ${file}${anchor ? `#${anchor}` : ''}`),
  );
  t.deepEqual(broken, []);
});

test('the README links to every page', (t) => {
  const linked = linksOf('README.md').map(({ file }) => file);
  t.deepEqual(
    inDocs.filter((page) => !linked.includes(page)),
    [],
  );
});
