import { wildcardOver } from '../../certificates/candidates.ts';
import type { ClaimedCertificate } from '../../model/claim.ts';
import type { KIngress } from '../../objects/kingress.ts';
import { invalid, type Problem, quote } from '../../objects/problem.ts';
import { readHost } from '../validation.ts';
import type { History } from './history.ts';

const SECRET_NAME = /^[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?$/;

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

  return (host: string): ClaimedCertificate | undefined => {
    const entry = entries.get(host) ?? (entries.size > 0 ? entries.get(wildcardOver(host)) : undefined);
    if (!entry) return undefined;
    const earlier = history
      .standInSecrets([host, wildcardOver(host)], entry.name)
      .filter((name) => SECRET_NAME.test(name));
    return {
      field: entry.field,
      secrets: [`${namespace}/${entry.name}`, ...earlier.map((name) => `${namespace}/${name}`)],
    };
  };
}
