import { createServer, type Server } from 'node:http';
import { listen } from '../net/listen.ts';
import { idOf, type Manifest } from '../objects/manifest.ts';
import { parseService } from '../objects/service.ts';
import { LOOPBACK } from './local-stack.ts';

/** On a Service in a `dev` folder: stand up a backend for it, which greets with this text. */
const EXAMPLE_ANNOTATION = 'portico.knative.dev/example-backend';

interface Example {
  greeting: string;
  readonly server: Server;
  readonly port: Promise<number>;
}

/** Small servers that say what they were asked, in the place of the pods that a folder cannot run. */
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
    const server = createServer({ keepAliveTimeout: 0 }, ({ method, url, headers }, response) => {
      const prefix = headers['x-forwarded-prefix'];
      const lines = [
        example.greeting,
        `request: ${method} ${url}`,
        `host: ${headers.host}`,
        ...(prefix ? [`prefix: ${prefix}`] : []),
      ];
      response.setHeader('content-type', 'text/plain; charset=utf-8').end(`${lines.join('\n')}\n`);
    });
    const example: Example = { greeting: '', server, port: listen(server, { port: 0, host: LOOPBACK }) };
    this.#examples.set(id, example);
    return example;
  }

  #close(id: string): void {
    this.#examples.get(id)?.server.close().closeAllConnections();
    this.#examples.delete(id);
  }
}

/** A Service that cannot be read is reported when it is applied. */
function portNames(service: Manifest): string[] {
  try {
    return parseService(service).ports.map(({ name }) => name);
  } catch {
    return [];
  }
}
