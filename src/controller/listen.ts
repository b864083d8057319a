import { once } from 'node:events';
import type { Server } from 'node:net';

interface Listening {
  readonly port: number;
  /** Without a host, the server listens on every IPv4 and IPv6 address. */
  readonly host?: string;
  /** The command-line flag that an error offers for choosing another port. */
  readonly flag?: string;
}

/** Resolves to the port that was opened. For port 0, the system chooses a free one. */
export async function listen(server: Server, { port, host, flag }: Listening): Promise<number> {
  try {
    await once(server.listen({ port, host }), 'listening');
  } catch (error) {
    const code = error instanceof Error && 'code' in error ? error.code : error;
    const cause = code === 'EADDRINUSE' ? 'is taken; stop the program that uses it' : `cannot be opened (${code})`;
    throw new Error(`port ${port} ${cause}${flag ? `, or choose another with ${flag}` : ''}`);
  }
  const address = server.address();
  return typeof address === 'object' && address ? address.port : port;
}
