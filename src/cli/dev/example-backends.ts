import { createServer, type IncomingMessage, type Server, type ServerResponse } from 'node:http';
import type { Manifest } from '../../api/manifest.ts';
import { parseService } from '../../api/service.ts';
import { listen } from '../../controller/pod.ts';
import type { SourcedManifest } from '../files/manifests.ts';
import { LOOPBACK } from './local-stack.ts';
import { objectKey } from './memory-api.ts';

/** On a Service in a `dev` folder: stand up a backend for it, which greets with this text. */
const EXAMPLE_ANNOTATION = 'portico.knative.dev/example-backend';
/** With this annotation set to "true" as well, the backend is a web application, and the greeting is its title. */
const SITE_ANNOTATION = 'portico.knative.dev/example-site';

interface Example {
  greeting: string;
  isSite: boolean;
  wishes: string[];
  readonly server: Server;
  readonly port: Promise<number>;
}

/** Small servers, in the place of the pods that a folder cannot run. */
export class ExampleBackends {
  /** The examples by the key of their EndpointSlice. */
  readonly #examples = new Map<string, Example>();

  /** Returns an EndpointSlice for each Service that wants a backend, as if it stood in that Service's file. */
  slicesFor(manifests: readonly SourcedManifest[]): Promise<SourcedManifest[]> {
    const services = manifests.filter(
      ({ manifest: { kind, metadata } }) => kind === 'Service' && metadata.annotations?.[EXAMPLE_ANNOTATION],
    );
    return Promise.all(services.map(async (each) => ({ ...each, manifest: await this.#sliceFor(each.manifest) })));
  }

  /** Stops the backend behind the object with this key, if it has one. */
  close(key: string): void {
    this.#examples.get(key)?.server.close().closeAllConnections();
    this.#examples.delete(key);
  }

  stop(): void {
    for (const key of this.#examples.keys()) this.close(key);
  }

  async #sliceFor(service: Manifest): Promise<Manifest> {
    const { name, namespace, annotations } = service.metadata;
    const slice = {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: { namespace, name: `${name}-example`, labels: { 'kubernetes.io/service-name': name } },
      endpoints: [{ addresses: [LOOPBACK] }],
    };
    const example = this.#examples.get(objectKey(slice)) ?? startExample();
    this.#examples.set(objectKey(slice), example);
    example.greeting = annotations?.[EXAMPLE_ANNOTATION] ?? '';
    example.isSite = annotations?.[SITE_ANNOTATION] === 'true';
    const port = await example.port;
    return { ...slice, ports: portNames(service).map((each) => ({ name: each, port })) };
  }
}

function startExample(): Example {
  const server = createServer({ keepAliveTimeout: 0 }, (request, response) =>
    (example.isSite ? answerAsSite : answerWithEcho)(example, request, response),
  );
  const port = listen(server, { port: 0, host: LOOPBACK });
  const example: Example = { greeting: '', isSite: false, wishes: [], server, port };
  return example;
}

/** Greets, and says what it was asked. */
function answerWithEcho({ greeting }: Example, { method, url, headers }: IncomingMessage, response: ServerResponse) {
  const prefix = headers['x-forwarded-prefix'];
  const lines = [greeting, `request: ${method} ${url}`, `host: ${headers.host}`];
  if (prefix) lines.push(`prefix: ${prefix}`);
  response.setHeader('content-type', 'text/plain; charset=utf-8').end(`${lines.join('\n')}\n`);
}

/** A Service that cannot be read is reported when it is applied. */
function portNames(service: Manifest): string[] {
  try {
    return parseService(service).ports.map(({ name }) => name);
  } catch {
    return [];
  }
}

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

/** The site is a wish list. It knows nothing of its mount: its stylesheet, its links and its form all start with "/". */
async function answerAsSite(example: Example, request: IncomingMessage, response: ServerResponse) {
  const [path] = (request.url ?? '').split('?');
  if (path === '/style.css') {
    response.setHeader('content-type', 'text/css').end(STYLESHEET);
  } else if (path === '/wishes' && request.method === 'POST') {
    const wish = (await readForm(request)).get('wish');
    if (wish) example.wishes = [...example.wishes, wish].slice(-MOST_WISHES);
    response.writeHead(303, { location: '/' }).end();
  } else if (path === '/about') {
    sendPage(response, example.greeting, ABOUT);
  } else if (path === '/') {
    const items = example.wishes.map((wish) => `<li>${escapeHtml(wish)}</li>`);
    sendPage(response, example.greeting, `<ul>${items.join('')}</ul>\n${FORM}`);
  } else {
    response.statusCode = 404;
    sendPage(response, example.greeting, '<p>There is no such page.</p>');
  }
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
