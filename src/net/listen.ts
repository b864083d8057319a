import { once } from 'node:events';
import type { Server } from 'node:net';

export interface Listening {
  readonly port: number;
  /** Every address, of both families, if there is none. */
  readonly host?: string;
  /** The flag that chooses another port. */
  readonly flag?: string;
}

/** Resolves to the port, which the system chooses if it is 0. */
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
