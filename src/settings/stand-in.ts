// When `config-portico` cannot be used, other settings stand in for it. They keep all their own protections, and gain
// those of its that can be read.
import { isDeepStrictEqual } from 'node:util';
import { type Selector, widerSelector } from '../config/selector.ts';
import { isPrivateHost, type Privacy } from '../model/privacy.ts';
import { type Data, protects, strayProtections } from './protections.ts';
import { KEYS, parseSettings, type Settings } from './settings.ts';

/** Each of these protects by itself. So does `shared-hosts` with a private host. The other keys only refine these. */
export const GUARDING_KEYS: readonly string[] = [
  'extauthz-host',
  'enforced-policies',
  'require-policy',
  'identity-providers',
  'private-domains',
] satisfies (keyof Settings)[];

const EXEMPTIONS = ['extauthz-exempt-namespace-selector', 'extauthz-exempt-service-selector'] as const;

/** Whether the text of a ConfigMap, which need not be valid, seems to ask that some clients be kept out. */
export function asksForProtection(data: Data = {}): boolean {
  const meant = asMeant(data);
  return [...GUARDING_KEYS, 'shared-hosts'].some((key) => protects(key, meant[key]));
}

/** Reads a copy of settings that were once good. An earlier release may have saved it with a stray protection. */
export function readSavedSettings(data: Data): Settings | undefined {
  const misread = strayProtections(data, KEYS).map(({ writtenAs }) => writtenAs);
  const { settings } = parseSettings(withKeys(data, (key) => KEYS.includes(key) && !misread.includes(key)));
  return settings && withProtectionsOf(data, settings);
}

export function withProtectionsOf(unusable: Data, standIn: Settings): Settings {
  const meant = asMeant(unusable);
  const read = (...keys: string[]) => parseSettings(withKeys(meant, (key) => keys.includes(key))).settings;
  const asked = <Key extends keyof Settings>(key: Key) => (read(key) ?? standIn)[key];
  const authorization =
    read(...KEYS.filter(isAboutAuthorization)) ?? read('extauthz-host', 'extauthz-protocol') ?? read('extauthz-host');
  const enforced = standIn['enforced-policies'];
  return {
    ...standIn,
    ...(authorization?.['extauthz-host'] && withAuthorizationOf(authorization, standIn)),
    ...withPrivacyOf({ 'private-domains': asked('private-domains'), 'shared-hosts': asked('shared-hosts') }, standIn),
    'enforced-policies': [
      ...enforced,
      ...asked('enforced-policies').filter((entry) => !enforced.some((each) => isDeepStrictEqual(each, entry))),
    ],
    'require-policy': eitherOf(standIn['require-policy'], asked('require-policy')),
    'identity-providers': withProviders(asked('identity-providers'), standIn),
  };
}

/** Of two values of a guard neither is known to be the stricter, so any difference counts. */
export function protectsMore(these: Settings, those: Settings | undefined): boolean {
  const domains = those?.['private-domains'] ?? [];
  const byDomain = { 'private-domains': domains, 'shared-hosts': [] };
  const differs = (key: 'enforced-policies' | 'identity-providers' | 'require-policy') =>
    [these[key] ?? []].flat().length > 0 && !isDeepStrictEqual(these[key], those?.[key]);
  return (
    these['private-domains'].some((domain) => !isPrivateHost(domain, byDomain)) ||
    these['shared-hosts'].some((shared) => shared.private && !isPrivateHost(shared.host, those ?? byDomain)) ||
    (['enforced-policies', 'identity-providers', 'require-policy'] as const).some(differs) ||
    (these['extauthz-host'] !== undefined && !those?.['extauthz-host'])
  );
}

/** Puts each stray protection under its key, unless that key asks for something itself. */
function asMeant(data: Data): Data {
  const strays = strayProtections(data, KEYS).filter(({ key }) => !protects(key, data[key]));
  return { ...data, ...Object.fromEntries(strays.map(({ key, text }) => [key, text])) };
}

function withKeys<Value>(record: Readonly<Record<string, Value>>, isWanted: (key: string) => boolean) {
  return Object.fromEntries(Object.entries(record).filter(([key]) => isWanted(key)));
}

function isAboutAuthorization(key: string): boolean {
  return key.startsWith('extauthz-');
}

/** A gateway asks only one server, so a server that is in force stays. It is asked wherever either version asks one. */
function withAuthorizationOf(asked: Settings, standIn: Settings): Partial<Settings> {
  if (!standIn['extauthz-host']) return withKeys(asked, isAboutAuthorization);
  const bothExempt = [asked, standIn].every((each) => EXEMPTIONS.some((key) => each[key]));
  const exemptions = EXEMPTIONS.map((key) => [key, bothExempt ? bothOf(standIn[key], asked[key]) : undefined]);
  return {
    ...Object.fromEntries(exemptions),
    'extauthz-failure-mode-allow': asked['extauthz-failure-mode-allow'] && standIn['extauthz-failure-mode-allow'],
    'extauthz-listeners': asked['extauthz-listeners'] === 'all' ? 'all' : standIn['extauthz-listeners'],
  };
}

function bothOf(one: Selector | undefined, other: Selector | undefined): Selector | undefined {
  if (!one || !other || isDeepStrictEqual(one, other)) return one ?? other;
  return { requirements: [...one.requirements, ...other.requirements] };
}

function eitherOf(one: Selector | undefined, other: Selector | undefined): Selector | undefined {
  return one && other ? widerSelector(one, other) : (one ?? other);
}

function withProviders(asked: Settings['identity-providers'], standIn: Settings): Settings['identity-providers'] {
  const providers = new Map(standIn['identity-providers'].map((provider) => [provider.name, provider]));
  for (const provider of asked) {
    const allow = provider.allow.length > 0 ? provider.allow : (providers.get(provider.name)?.allow ?? []);
    providers.set(provider.name, { ...provider, allow });
  }
  return [...providers.values()];
}

function withPrivacyOf(asked: Privacy, standIn: Settings): Pick<Settings, keyof Privacy> {
  const hosts = asked['shared-hosts'].filter((each) => each.private).map(({ host }) => host);
  const sharedHosts = standIn['shared-hosts'];
  // A host that the stand-in does not share can be hidden only as a domain.
  const unshared = hosts.filter((host) => !sharedHosts.some((shared) => shared.host === host));
  return {
    'private-domains': [...new Set([...standIn['private-domains'], ...asked['private-domains'], ...unshared])],
    'shared-hosts': sharedHosts.map((shared) => (hosts.includes(shared.host) ? { ...shared, private: true } : shared)),
  };
}
