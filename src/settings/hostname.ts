const HOSTNAME = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)*$/i;
const PORT = /^\d*$/;

/** The form in which hosts are compared: lower case, without port or final dot. */
export function normalizeHost(text: string): string {
  let host = text.trim().toLowerCase();
  const colon = host.lastIndexOf(':');
  if (colon !== -1) {
    // The last group of a bare IPv6 address is not a port.
    const mayHavePort = host.indexOf(':') === colon || host[colon - 1] === ']';
    if (mayHavePort && PORT.test(host.slice(colon + 1))) host = host.slice(0, colon);
  }
  return host.endsWith('.') ? host.slice(0, -1) : host;
}

/** RFC 1123, under which an IPv4 literal is a hostname too. */
export function isHostname(host: string): boolean {
  return host.length <= 253 && HOSTNAME.test(host);
}
