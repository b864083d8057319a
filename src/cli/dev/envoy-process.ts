import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';

export const LOCAL_GATEWAY = 'local-gateway';

export interface EnvoyOptions {
  readonly binary: string;
  readonly xdsSocket: string;
  readonly adminSocket: string;
  readonly args: readonly string[];
  /** How often histograms are brought up to date, and idle series evicted. The defaults are those of a gateway pod. */
  readonly statsFlushSeconds?: number | undefined;
  readonly statsEvictionSeconds?: number | undefined;
  /** Receives the access log. */
  onOutput(text: string): void;
  /** Receives each line of Envoy's own log, which has only errors. */
  onLog?(line: string): void;
  /** Called if Envoy ends without having been asked to. */
  onCrash(error: Error): void;
}

function bootstrap({
  xdsSocket,
  adminSocket,
  statsFlushSeconds = 5,
  statsEvictionSeconds = 300,
}: EnvoyOptions): object {
  const fromAds = { ads: {}, resource_api_version: 'V3', initial_fetch_timeout: '0s' };
  const protocolOptions = 'envoy.extensions.upstreams.http.v3.HttpProtocolOptions';
  const quickRetry = { retry_back_off: { base_interval: '0.05s', max_interval: '0.5s' } };
  return {
    node: { id: LOCAL_GATEWAY, cluster: LOCAL_GATEWAY },
    admin: { address: { pipe: { path: adminSocket } } },
    stats_flush_interval: `${statsFlushSeconds}s`,
    stats_eviction_interval: `${statsEvictionSeconds}s`,
    dynamic_resources: {
      cds_config: fromAds,
      lds_config: fromAds,
      ads_config: {
        api_type: 'DELTA_GRPC',
        transport_api_version: 'V3',
        set_node_on_first_message_only: true,
        grpc_services: [{ envoy_grpc: { cluster_name: 'xds', authority: 'localhost', retry_policy: quickRetry } }],
      },
    },
    static_resources: {
      clusters: [
        {
          name: 'xds',
          typed_extension_protocol_options: {
            [protocolOptions]: {
              '@type': `type.googleapis.com/${protocolOptions}`,
              explicit_http_config: { http2_protocol_options: {} },
            },
          },
          load_assignment: {
            cluster_name: 'xds',
            endpoints: [{ lb_endpoints: [{ endpoint: { address: { pipe: { path: xdsSocket } } } }] }],
          },
        },
      ],
    },
  };
}

/** An Envoy that takes its configuration from a Unix socket. */
export class EnvoyProcess {
  readonly #child: ChildProcess;
  readonly #kill = () => this.#child.kill('SIGKILL');
  #stopping = false;

  constructor(options: EnvoyOptions) {
    const fixed = [
      '--disable-hot-restart',
      '--concurrency',
      '1',
      '--log-level',
      'error',
      '--file-flush-interval-msec',
      '100',
    ];
    const args = ['--config-yaml', JSON.stringify(bootstrap(options)), ...fixed, ...options.args];
    const child = spawn(options.binary, args, { stdio: ['ignore', 'pipe', 'pipe'] });
    this.#child = child;
    let logTail = '';
    child.stdout.setEncoding('utf8').on('data', options.onOutput);
    createInterface(child.stderr).on('line', (line) => {
      logTail = `${logTail}${line}\n`.slice(-2000);
      options.onLog?.(line);
    });
    child.on('error', options.onCrash).on('close', (code, signal) => {
      process.off('exit', this.#kill);
      if (!this.#stopping) options.onCrash(new Error(`${options.binary} ended with ${signal ?? code}\n${logTail}`));
    });
    process.on('exit', this.#kill);
  }

  async stop(): Promise<void> {
    this.#stopping = true;
    if (this.#kill()) await once(this.#child, 'close');
  }
}
