/** Returns the paths among `urls` that lie on the mount's host, but outside the mount. */
export function straysAmong(urls: string[], mountUrl: string): string[] {
  const mount = new URL(mountUrl);
  const onHost = urls.map((url) => new URL(url)).filter(({ host }) => host === mount.host);
  return onHost.map(({ pathname }) => pathname).filter((path) => !`${path}/`.startsWith(mount.pathname));
}
