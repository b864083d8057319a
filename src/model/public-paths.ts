import { type Authentication, plainPath } from '../settings/policy/authentication.ts';

/** Whether a path, as the application sees it, needs no login. The gateway's Lua has a twin of this function. */
export function isPublicPath({ publicPaths }: Authentication, pathAndQuery: string): boolean {
  const path = plainPath(pathAndQuery.replace(/\?.*/s, '') || '/');
  return path !== undefined && publicPaths.some((open) => open === '/' || `${path}/`.startsWith(`${open}/`));
}
