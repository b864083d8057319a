import { createServer, type RequestListener, type Server } from 'node:http';
import { listen } from '../net/listen.ts';
import { idOf, type Manifest } from '../objects/manifest.ts';
import { parseService } from '../objects/service.ts';
import { exampleSite } from './example-site.ts';
import { LOOPBACK } from './local-stack.ts';

/** On a Service in a `dev` folder: stand up a backend for it, which greets with this text. */
const EXAMPLE_ANNOTATION = 'portico.knative.dev/example-backend';
/** With this annotation set to "true" as well, the backend is a web application, and the greeting is its title. */
const SITE_ANNOTATION = 'portico.knative.dev/example-site';

interface Example {
  greeting: string;
  isSite: boolean;
  readonly server: Server;
  readonly port: Promise<number>;
}

/** Small servers, in the place of the pods that a folder cannot run. */
export class ExampleBackends {
  readonly #examples = new Map<string, Example>();

  /** Returns an EndpointSlice for each Service that wants a backend. An incomplete list stops none. */
  async slicesFor(manifests: readonly Manifest[], incomplete: boolean): Promise<Manifest[]> {
    const services = manifests.filter(
      ({ kind, metadata }) => kind === 'Service' && metadata.annotations?.[EXAMPLE_ANNOTATION],
    );
    const wanted = new Set(services.map(({ metadata }) => idOf(metadata)));
    for (const id of this.#examples.keys()) if (!wanted.has(id) && !incomplete) this.#close(id);

    return Promise.all(
      services.map(async (service) => {
        const { name, namespace, annotations } = service.metadata;
        const example = this.#examples.get(idOf(service.metadata)) ?? this.#open(idOf(service.metadata));
        example.greeting = annotations?.[EXAMPLE_ANNOTATION] ?? '';
        example.isSite = annotations?.[SITE_ANNOTATION] === 'true';
        const port = await example.port;
        return {
          apiVersion: 'discovery.k8s.io/v1',
          kind: 'EndpointSlice',
          metadata: { namespace, name: `${name}-example`, labels: { 'kubernetes.io/service-name': name } },
          ports: portNames(service).map((each) => ({ name: each, port })),
          endpoints: [{ addresses: [LOOPBACK] }],
        };
      }),
    );
  }

  stop(): void {
    for (const id of this.#examples.keys()) this.#close(id);
  }

  #open(id: string): Example {
    const site = exampleSite(() => example.greeting);
    const echo = exampleEcho(() => example.greeting);
    const server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
      const answer = example.isSite ? site : echo;
      answer(request, response);
    });
    const example: Example = { greeting: '', isSite: false, server, port: listen(server, { port: 0, host: LOOPBACK }) };
    this.#examples.set(id, example);
    return example;
  }

  #close(id: string): void {
    this.#examples.get(id)?.server.close().closeAllConnections();
    this.#examples.delete(id);
  }
}

/** Returns a request handler that greets, and says what it was asked. */
function exampleEcho(greeting: () => string): RequestListener {
  return ({ method, url, headers }, response) => {
    const prefix = headers['x-forwarded-prefix'];
    const lines = [greeting(), `request: ${method} ${url}`, `host: ${headers.host}`];
    if (prefix) lines.push(`prefix: ${prefix}`);
    response.setHeader('content-type', 'text/plain; charset=utf-8').end(`${lines.join('\n')}\n`);
  };
}

/** A Service that cannot be read is reported when it is applied. */
function portNames(service: Manifest): string[] {
  try {
    return parseService(service).ports.map(({ name }) => name);
  } catch {
    return [];
  }
}
