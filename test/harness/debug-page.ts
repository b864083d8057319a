// The debug page in a browser, as its reader sees it.
import { eventually } from './wait.ts';

const TONES = ['good', 'waiting', 'bad'];

/** `shows(id, text)` waits for a part of the page to hold a text. `seen` collects what must not happen. */
export async function openDebugPage(t, browser, url, viewport = { width: 1280, height: 700 }) {
  const page = await browser.newPage({ viewport });
  t.teardown(() => page.close());
  page.setDefaultTimeout(25_000);
  const seen = { origins: new Set(), errors: [] };
  page.on('request', (request) => seen.origins.add(new URL(request.url()).origin));
  page.on('pageerror', (error) => seen.errors.push(error.message));
  page.on('console', (message) => message.type() === 'error' && seen.errors.push(message.text()));
  await page.goto(url);
  return { seen, ...readerOf(page) };
}

/** What a reader does with a debug page that is open. */
export function readerOf(page) {
  const shows = (id, text) => page.locator(`#${id}`, { hasText: text }).waitFor();
  /** The row of the table whose first cell is this path. */
  const rowOf = (path) => page.locator('#routes .row', { has: page.getByRole('button', { name: path, exact: true }) });
  const presentTone = (text) => toneOf(page.locator('#explanation > p', { hasText: text }));
  return {
    page,
    shows,
    field: (label) => page.getByLabel(label, { exact: true }),
    rowOf,
    cellsOf: (path) => rowOf(path).locator('td').allTextContents(),
    async explain(text) {
      await page.getByLabel('URL').fill(text);
      await page.keyboard.press('Enter');
    },
    /**
     * Waits for the explanation's first line to hold a text, and returns the tone that it is painted in. On a busy
     * machine the data is old now and then, and the line has no tone for that time.
     */
    headline: (text) => eventually(`a tone for ${text}`, () => presentTone(text)),
    presentTone,
    /** The text of the element that has the focus, unless that is lost or off the screen. */
    focus: () =>
      page.evaluate(() => {
        const { top } = document.activeElement.getBoundingClientRect();
        const isInView = document.activeElement !== document.body && top >= 0 && top < innerHeight;
        return isInView ? document.activeElement.textContent : undefined;
      }),
    /** The texts within a part of the page that are painted red. */
    red: redTextsIn,
  };
}

/** It goes by the colours on the screen, and not by the names of classes. */
function toneOf(locator) {
  return locator.evaluate((element, tones) => {
    const probe = document.body.appendChild(document.createElement('span'));
    const tone = tones.find((each) => {
      probe.style.color = `var(--${each})`;
      return getComputedStyle(probe).color === getComputedStyle(element).color;
    });
    probe.remove();
    return tone;
  }, TONES);
}

function redTextsIn(locator) {
  return locator.evaluate((root) => {
    const probe = document.body.appendChild(document.createElement('span'));
    probe.style.color = 'var(--bad)';
    const { color } = getComputedStyle(probe);
    probe.remove();
    const texts = [];
    const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
    while (walker.nextNode()) {
      const { parentElement, textContent } = walker.currentNode;
      if (getComputedStyle(parentElement).color === color) texts.push(textContent.trim());
    }
    return texts;
  });
}
