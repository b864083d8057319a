// When `config-portico` cannot be used, other settings stand in for it. They must not publish a host that it hides.
import { cleanValue } from './clean-value.ts';
import { isPrivateHost } from './private-hosts.ts';
import { isMisspeltPrivateDomains, parseSettings, type Settings } from './settings.ts';

type Data = Readonly<Record<string, string>>;

/** Whether the text of a ConfigMap, which need not be valid, seems to ask for a private host. */
export function mentionsPrivacy(data: Data | undefined): boolean {
  return Object.entries(data ?? {}).some(([key, text]) => {
    if (key === 'shared-hosts') return /\bprivat\w*["']?\s*:/i.test(text);
    return (key === 'private-domains' || isMisspeltPrivateDomains(key)) && !['', '[]'].includes(cleanValue(text));
  });
}

/** Whether `these` settings make a host private that `those` do not. */
export function hidesMore(these: Settings, those: Settings | undefined): boolean {
  const domains = those?.['private-domains'] ?? [];
  const byDomain = { 'private-domains': domains, 'shared-hosts': [] };
  return (
    these['private-domains'].some((domain) => !isPrivateHost(domain, byDomain)) ||
    these['shared-hosts'].some((shared) => shared.private && !isPrivateHost(shared.host, those ?? byDomain))
  );
}

/** Adds the private hosts of an unusable ConfigMap to the settings that stand in for it, as far as they can be read. */
export function withPrivacyOf(unusable: Data, standIn: Settings): Settings {
  const alone = (key: string) => parseSettings({ [key]: unusable[key] ?? '' }).settings;
  const domains = alone('private-domains')?.['private-domains'] ?? [];
  const hosts = (alone('shared-hosts')?.['shared-hosts'] ?? []).filter((each) => each.private).map(({ host }) => host);
  const sharedHosts = standIn['shared-hosts'];
  // A host that the stand-in does not share can be hidden only as a domain.
  const unshared = hosts.filter((host) => !sharedHosts.some((shared) => shared.host === host));
  return {
    ...standIn,
    'private-domains': [...new Set([...standIn['private-domains'], ...domains, ...unshared])],
    'shared-hosts': sharedHosts.map((shared) => (hosts.includes(shared.host) ? { ...shared, private: true } : shared)),
  };
}
