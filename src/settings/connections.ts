import { readIpAddresses } from '../config/addresses.ts';
import { checkLimit, quote, Refusal } from '../config/refusal.ts';
import { readDurationMs, readList } from '../config/scalars.ts';
import { BOOLEAN, integer, setting, UINT32_MAX } from '../config/setting.ts';

const MAX_PROTOCOLS = 8;
/** A protocol's name, and perhaps its version, as in `SPDY/3.1`. */
const PROTOCOL = /^[a-z0-9][a-z0-9._+/-]{0,39}$/;

/** The names in lower case. `none` stands for the empty list, since an empty value means the default. */
function readUpgradeProtocols(text: string): string[] {
  const names = [...new Set(readList(text.toLowerCase()))].sort();
  if (names.join() === 'none') return [];
  checkLimit(names.length, MAX_PROTOCOLS, 'protocols');
  for (const name of names) {
    if (name === 'none') throw new Refusal('"none" cannot stand beside a protocol; remove one of them');
    if (name === 'h2c') throw new Refusal('"h2c" cannot pass, as the gateway speaks HTTP/2 itself; remove it');
    if (!PROTOCOL.test(name)) {
      throw new Refusal(`${quote(name)} is not the name of a protocol; use up to 40 letters, digits and "-_.+/"`);
    }
  }
  return names;
}

export const CONNECTIONS = {
  'listen-ip-addresses': setting(
    { accepts: 'IP addresses separated by commas', read: readIpAddresses },
    {
      about: `The addresses that the gateway binds. Empty means every address of the gateway Services' IP families.
        \`::\` alone takes IPv4 too.`,
      default: '',
      example: '0.0.0.0,::',
    },
  ),
  'enable-proxy-protocol': setting(BOOLEAN, {
    about: `Take the client's address from the PROXY protocol header that a TCP load balancer sends ahead of the data.
      The external listeners then require the header, and the cluster-local ones accept it. It implies
      \`use-remote-address\`.`,
    default: 'false',
  }),
  'trusted-hops-count': setting(integer(0, UINT32_MAX), {
    about: `How many proxies in front of the gateway are believed, counted from the end of \`X-Forwarded-For\`. Above 0,
      their \`X-Forwarded-Proto\` also decides redirects and the scheme that a mounted Service is told. Behind N
      proxies, write N and turn \`use-remote-address\` on: without that, Envoy believes one hop more.`,
    default: '0',
  }),
  'use-remote-address': setting(BOOLEAN, {
    about: `Treat the peer of the connection as the client, and append it to \`X-Forwarded-For\`, instead of going by
      that header alone.`,
    default: 'false',
  }),
  'stream-idle-timeout': setting(
    { accepts: 'a Go duration', read: readDurationMs },
    {
      about: 'End a request or stream that has been silent in both directions for this long. `0s` never does.',
      default: '0s',
      example: '5m',
    },
  ),
  'request-headers-timeout': setting(
    { accepts: 'a Go duration', read: readDurationMs },
    {
      about: `End a request whose headers are not complete this long after their first byte. The body may take any
        time. \`0s\` never does.`,
      default: '20s',
    },
  ),
  'max-request-headers-kb': setting(integer(64, 8192), {
    about: `The most that a request's line and headers may take together, in KiB. A larger request gets 431, or in
      HTTP/2 a reset.`,
    default: '128',
  }),
  'max-response-headers-kb': setting(integer(64, 8192), {
    about: `The most that the headers of a backend's response may take together, in KiB. The client of a larger one gets
      502. A change closes the gateways' idle connections to backends.`,
    default: '256',
  }),
  'upgrade-protocols': setting(
    { accepts: 'up to 8 protocols separated by commas, or `none`', read: readUpgradeProtocols },
    {
      about: `The protocols that a client and a backend may switch to with \`Upgrade\`. An offer of any other is ignored,
        and the request is served as plain HTTP. After a switch the gateway no longer sees requests, so it cannot
        authorize or log them.`,
      default: 'websocket',
      example: 'websocket, spdy/3.1',
    },
  ),
  'http2-window-kb': setting(integer(64, 16_384), {
    about: `The flow-control window of a client's HTTP/2 stream, in KiB. An upload moves at least half of it in one round
      trip, which by default is 110 Mbit/s over 50 ms. A download that is not read holds all of it in the gateway's memory.`,
    default: '1344',
    example: '4096',
  }),
  'disable-envoy-server-header': setting(BOOLEAN, {
    about: "Leave the `Server` header of a response as the application sent it, instead of setting Envoy's.",
    default: 'false',
  }),
};
