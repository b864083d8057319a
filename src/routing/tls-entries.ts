import type { KIngress } from '../objects/kingress.ts';
import { type Problem, quote } from '../objects/problem.ts';
import type { History } from './history.ts';
import { invalid, readHost } from './validation.ts';

export interface TlsEntry {
  readonly field: string;
  /** The Secret that the entry names, then those of earlier generations, as `namespace/name`. */
  readonly secrets: readonly [string, ...string[]];
}

const SECRET_NAME = /^[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?$/;

export function wildcardOver(host: string): string {
  return host.replace(/^[^.]*/, '*');
}

/** Returns the lookup of a host's `tls` entry. An exact name beats a wildcard, and an earlier entry a later one. */
export function readTlsEntries({ spec, namespace }: KIngress, history: History, problems: Problem[]) {
  const entries = new Map<string, { field: string; name: string }>();
  for (const [index, tls] of spec.tls.entries()) {
    const field = `spec.tls[${index}]`;
    const name = tls.secretName.trim();
    if ((tls.secretNamespace.trim() || namespace) !== namespace) {
      const detail = `${quote(tls.secretNamespace)} is not this KIngress's namespace`;
      problems.push(invalid(`${field}.secretNamespace`, detail, `use a Secret in "${namespace}"`));
    } else if (!SECRET_NAME.test(name)) {
      problems.push(invalid(`${field}.secretName`, `${quote(name)} is not a Secret's name`, 'name a TLS Secret'));
    } else {
      for (const [position, typed] of tls.hosts.entries()) {
        const wildcard = typed.trim().startsWith('*.') ? '*.' : '';
        const host = readHost(typed.trim().slice(wildcard.length), `${field}.hosts[${position}]`, problems);
        if (host && !entries.has(wildcard + host)) entries.set(wildcard + host, { field, name });
      }
    }
  }

  return (host: string): TlsEntry | undefined => {
    const entry = entries.get(host) ?? (entries.size > 0 ? entries.get(wildcardOver(host)) : undefined);
    if (!entry) return undefined;
    const earlier = [host, wildcardOver(host)]
      .flatMap((listed) => history.secretsFor(listed))
      .filter((name) => SECRET_NAME.test(name));
    return {
      field: entry.field,
      secrets: [`${namespace}/${entry.name}`, ...earlier.map((name) => `${namespace}/${name}`)],
    };
  };
}
