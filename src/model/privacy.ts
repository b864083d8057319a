// A private host is served behind the Service portico-private and to pods, but not behind portico. Privacy belongs to
// the name alone, whichever object has rules on it.
import type { SharedHost } from '../features/mounts/shared-hosts.ts';

/** The settings that say which hosts are private. */
export interface Privacy {
  readonly 'private-domains': readonly string[];
  readonly 'shared-hosts': readonly Pick<SharedHost, 'host' | 'private'>[];
}

/** `host` is in lower case, without port or final dot. */
export function isPrivateHost(host: string, privacy: Privacy): boolean {
  return (
    privacy['private-domains'].some((domain) => host === domain || host.endsWith(`.${domain}`)) ||
    privacy['shared-hosts'].some((shared) => shared.private && shared.host === host)
  );
}

export function hasPrivateHosts(privacy: Privacy): boolean {
  return privacy['private-domains'].length > 0 || privacy['shared-hosts'].some((shared) => shared.private);
}

/** Only what decides privacy, so that two settings which agree on it give equal results. */
export function privacyOf(settings: Privacy): Privacy {
  const privateOnes = settings['shared-hosts'].filter((shared) => shared.private);
  return {
    'private-domains': settings['private-domains'],
    'shared-hosts': privateOnes.map(({ host }) => ({ host, private: true })),
  };
}
