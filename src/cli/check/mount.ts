// What the gateway's own redirects tell an outsider about a mount.
import { type Answer, type Client, isUnder } from './client.ts';

/** No application has this path. */
export const MISSING_PATH = '/net-portico-check-missing';
const MAX_DEPTH = 8;

export interface Mount {
  /** The mount's path, without a final slash. */
  readonly prefix: string;
  /** Whether the gateway removes the prefix from requests. */
  readonly strips: boolean;
  readonly redirectsStrays: boolean;
}

/** The gateway adds the final slash only where it strips the prefix. Its redirect, unlike most, has no content. */
function addsFinalSlash({ url, status, type, location }: Answer): boolean {
  return status === 308 && type === '' && location?.pathname === `${url.pathname}/`;
}

/** Finds the mount in which `url` lies. If the gateway shows no sign of one, the whole path is taken for it. */
export async function findMount(client: Client, url: URL): Promise<Mount> {
  const { status, location } = await client.probe(MISSING_PATH, url);
  if (status === 307 && location?.pathname.endsWith(MISSING_PATH)) {
    const prefix = location.pathname.slice(0, -MISSING_PATH.length);
    if (prefix && isUnder(prefix, url.pathname)) {
      return { prefix, strips: addsFinalSlash(await client.get(prefix)), redirectsStrays: true };
    }
  }
  const whole = url.pathname.replace(/\/$/, '');
  const segments = whole.split('/');
  for (let depth = 1; depth < Math.min(segments.length - 1, MAX_DEPTH); depth++) {
    const prefix = segments.slice(0, depth + 1).join('/');
    if (addsFinalSlash(await client.probe(prefix))) return { prefix, strips: true, redirectsStrays: false };
  }
  return { prefix: whole, strips: addsFinalSlash(await client.get(whole)), redirectsStrays: false };
}
