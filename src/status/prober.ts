import http2 from 'node:http2';
import net from 'node:net';
import tls from 'node:tls';
import { writeHostPort } from '../config/scalars.ts';
import { type Identity, PROBE_SERVER_NAME } from '../pki/identity.ts';
import { PROBE_HEADERS_KB } from '../translator/probe-filters.ts';
import {
  type CertificateProof,
  type Failure,
  type Gateway,
  judge,
  type Proof,
  probeRequest,
  type RouteProof,
} from './probe.ts';

const PROBE_DEADLINE_MS = 3000;
/** A short body is read, so that its stream ends by itself. Envoy closes a connection on which many are cancelled. */
const MAX_BODY_BYTES = 64 * 1024;
const NO_ANSWER: Failure = { kind: 'failed', answer: `none within ${PROBE_DEADLINE_MS / 1000} s` };
/** A PROXY protocol v2 header that says "this connection is my own". */
const PROXY_LOCAL = Buffer.from('0d0a0d0a000d0a515549540a20000000', 'hex');

interface ProberConfig {
  readonly identity: Identity;
  readonly port: number;
}

/** Sends probes, over one HTTP/2 connection to each gateway. */
export class Prober {
  readonly #sessions = new Map<string, http2.ClientHttp2Session>();
  readonly #established = new WeakSet<http2.ClientHttp2Session>();
  readonly #pinging = new WeakSet<http2.ClientHttp2Session>();
  /** This context trusts no CA. Handshakes use it only to see which certificate a gateway presents. */
  readonly #inspectionContext = tls.createSecureContext({ ca: [] });
  #config: ProberConfig | undefined;

  configure(config: ProberConfig): void {
    this.#config = config;
  }

  /** Keeps the connections to these gateways, and closes the rest. */
  retain(gateways: readonly Gateway[]): void {
    for (const [address, session] of this.#sessions) {
      if (gateways.some((gateway) => gateway.address === address)) continue;
      // This keeps `#probeRoute` from repeating the session's probes, which are no longer wanted.
      this.#established.delete(session);
      session.destroy();
    }
  }

  async probe({ address }: Gateway, proof: Proof, last: boolean): Promise<Failure | undefined> {
    const config = this.#config;
    if (!config) return { kind: 'stale', answer: 'none, as the controller has no certificate to probe with' };
    try {
      return await ('rule' in proof ? this.#probeRoute(address, config, proof, last) : this.#handshake(address, proof));
    } catch (error) {
      const cause = error instanceof Error && error.cause instanceof Error ? error.cause : error;
      const code = cause instanceof Error && 'code' in cause ? cause.code : cause;
      return { kind: 'stale', answer: `none (${code})` };
    }
  }

  /** Another probe may be what broke the shared connection, so a probe that it fails gets a connection of its own. */
  async #probeRoute(address: string, config: ProberConfig, proof: RouteProof, last: boolean) {
    const shared = this.#session(address, config);
    try {
      return await this.#request(shared, proof, last);
    } catch (error) {
      if (!this.#established.has(shared)) throw error;
    }
    const own = connect(address, config);
    try {
      return await this.#request(own, proof, last);
    } finally {
      own.destroy();
    }
  }

  #request(session: http2.ClientHttp2Session, proof: RouteProof, last: boolean): Promise<Failure | undefined> {
    const stream = session.request(probeRequest(proof, last));
    return new Promise((resolve, reject) => {
      // The deadline also cancels a response whose body never ends.
      const deadline = setTimeout(() => {
        resolve(NO_ANSWER);
        stream.close(http2.constants.NGHTTP2_CANCEL);
        this.#dropIfDead(session);
      }, PROBE_DEADLINE_MS);
      stream.on('response', (headers) => resolve(judge(proof, headers))).on('error', reject);
      let bodyBytes = 0;
      stream.on('data', (chunk: Buffer) => {
        bodyBytes += chunk.length;
        if (bodyBytes > MAX_BODY_BYTES) stream.close(http2.constants.NGHTTP2_CANCEL);
      });
      stream.on('close', () => {
        clearTimeout(deadline);
        reject('connection closed');
      });
    });
  }

  #session(address: string, config: ProberConfig): http2.ClientHttp2Session {
    const open = this.#sessions.get(address);
    if (open && !open.closed && !open.destroyed) return open;
    const session = connect(address, config);
    session.on('connect', () => this.#established.add(session));
    session.on('close', () => {
      if (this.#sessions.get(address) === session) this.#sessions.delete(address);
    });
    this.#sessions.set(address, session);
    return session;
  }

  /** A probe times out both on a silent backend and on a dead connection. A ping tells which it was. */
  #dropIfDead(session: http2.ClientHttp2Session): void {
    if (session.destroyed || session.closed || this.#pinging.has(session)) return;
    if (session.connecting) {
      session.destroy();
      return;
    }
    this.#pinging.add(session);
    const deadline = setTimeout(() => session.destroy(), PROBE_DEADLINE_MS);
    session.ping(() => {
      clearTimeout(deadline);
      this.#pinging.delete(session);
    });
  }

  #handshake(address: string, proof: CertificateProof): Promise<Failure | undefined> {
    const socket = net.connect({ host: address, port: proof.port, noDelay: true });
    let deadline: NodeJS.Timeout | undefined;
    return new Promise<Failure | undefined>((resolve, reject) => {
      deadline = setTimeout(() => resolve(NO_ANSWER), PROBE_DEADLINE_MS);
      const startTls = () => {
        const options = {
          socket,
          servername: proof.host,
          secureContext: this.#inspectionContext,
          rejectUnauthorized: false,
        };
        const client = tls.connect(options, () => {
          const expected = client.getPeerX509Certificate()?.fingerprint256 === proof.fingerprint256;
          resolve(
            expected ? undefined : { kind: 'stale', answer: `another certificate than Secret "${proof.secret}"` },
          );
        });
        client.on('error', reject);
      };
      socket.on('error', reject).on('connect', () => {
        if (proof.proxyProtocol) socket.write(PROXY_LOCAL, startTls);
        else startTls();
      });
    }).finally(() => {
      clearTimeout(deadline);
      socket.destroy();
    });
  }
}

function connect(address: string, { identity, port }: ProberConfig): http2.ClientHttp2Session {
  const session = http2.connect(`https://${writeHostPort(address, port)}`, {
    servername: PROBE_SERVER_NAME,
    ca: identity.trust,
    cert: identity.controller.chain,
    key: identity.controller.key.reveal(),
    maxSendHeaderBlockLength: PROBE_HEADERS_KB * 1024,
  });
  // The session's errors reach its streams, which report them.
  return session.on('error', () => {});
}
