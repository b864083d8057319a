// A small web application that knows nothing of its mount: its stylesheet, its links and its form all start with "/".
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';

const MOST_WISHES = 20;
const LONGEST_FORM = 2000;

const STYLESHEET = `
:root { color-scheme: light dark; font: 1.1rem/1.5 system-ui, sans-serif; }
body { max-width: 36rem; margin: 3rem auto; padding: 0 1rem; }
h1 { color: rgb(0, 128, 128); }
nav a { margin-right: 1rem; }
input, button { font: inherit; padding: 0.2rem 0.6rem; }
footer { margin-top: 2rem; padding-top: 0.5rem; border-top: 1px solid gray; font-size: 0.9rem; }
`;

const FORM = `<form method="post" action="/wishes">
<label>A wish <input name="wish" maxlength="100" required></label> <button>Add</button>
</form>`;

const ABOUT = `<p>This application asks for <code>/style.css</code>, links to <code>/about</code> and posts to
<code>/wishes</code>, as if it had the host to itself. At a mount, the gateway redirects each of those requests back to
it. The network panel of your browser shows them with the status 307.</p>`;

/** Returns the request handler of a wish list, which keeps its latest wishes in memory. */
export function exampleSite(title: () => string): RequestListener {
  let wishes: string[] = [];

  return async (request, response) => {
    const [path] = (request.url ?? '').split('?');
    if (path === '/style.css') {
      response.setHeader('content-type', 'text/css').end(STYLESHEET);
    } else if (path === '/wishes' && request.method === 'POST') {
      const wish = (await readForm(request)).get('wish');
      if (wish) wishes = [...wishes, wish].slice(-MOST_WISHES);
      response.writeHead(303, { location: '/' }).end();
    } else if (path === '/about') {
      sendPage(response, title(), ABOUT);
    } else if (path === '/') {
      const items = wishes.map((wish) => `<li>${escapeHtml(wish)}</li>`);
      sendPage(response, title(), `<ul>${items.join('')}</ul>\n${FORM}`);
    } else {
      response.statusCode = 404;
      sendPage(response, title(), '<p>There is no such page.</p>');
    }
  };
}

/** A form that is too long, or that the client breaks off, counts as empty. */
async function readForm(request: IncomingMessage): Promise<URLSearchParams> {
  let body = '';
  try {
    for await (const chunk of request) if (body.length <= LONGEST_FORM) body += chunk;
  } catch {
    return new URLSearchParams();
  }
  return new URLSearchParams(body.length > LONGEST_FORM ? '' : body);
}

function sendPage(response: ServerResponse, title: string, content: string): void {
  response.setHeader('content-type', 'text/html; charset=utf-8').end(`<!doctype html>
<html lang="en">
<meta name="viewport" content="width=device-width">
<title>${escapeHtml(title)}</title>
<link rel="stylesheet" href="/style.css">
<h1>${escapeHtml(title)}</h1>
<nav><a href="/">Wishes</a> <a href="/about">About</a></nav>
${content}
<footer>The application was asked for <code>${escapeHtml(response.req.url ?? '')}</code></footer>
</html>
`);
}

function escapeHtml(text: string): string {
  return text.replaceAll('&', '&amp;').replaceAll('<', '&lt;');
}
