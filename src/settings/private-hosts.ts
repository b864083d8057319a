// A private host is served behind the Service portico-private and to pods, but not behind portico. Privacy belongs to
// the name alone, whichever object has rules on it.
import { readHostname } from './addresses.ts';
import { SETTINGS_LIMITS } from './limits.ts';
import { checkLimit } from './refusal.ts';
import { readList } from './scalars.ts';
import type { SharedHost } from './shared-hosts.ts';
import { itemsOf, readText, readYaml } from './yaml-value.ts';

/** The settings that say which hosts are private. */
export interface Privacy {
  readonly 'private-domains': readonly string[];
  readonly 'shared-hosts': readonly Pick<SharedHost, 'host' | 'private'>[];
}

/** Reads names between commas or spaces, or a YAML list. `*.corp.test` and `.corp.test` both mean `corp.test`. */
export function readPrivateDomains(text: string): readonly string[] {
  const bare = text.replace(/(^|\s)#.*/g, '$1').replace(/(^|[\s,["'])\*?\./g, '$1');
  const domains = /^\s*[-[]/.test(bare)
    ? itemsOf(readYaml(bare)).map((item) => readText(item, readHostname))
    : readList(bare).map(readHostname);
  checkLimit(domains.length, SETTINGS_LIMITS.listItems, 'domains');
  return [...new Set(domains)];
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
