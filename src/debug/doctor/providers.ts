// Checks on the identity providers. What is wrong with one comes as a notice, like any fault of the settings.
import type { ProviderReport } from '../reports.ts';
import { counted } from '../wording.ts';
import { type Finding, ok, warning } from './finding.ts';

const CHECK = 'identity providers';
const URIS_SHOWN = 20;

export function checkProviders(providers: readonly ProviderReport[]): Finding[] {
  return providers.flatMap((provider) => [...keyFindings(provider), ...redirectFindings(provider)]);
}

function keyFindings({ name, issuer, keys, failing }: ProviderReport): Finding[] {
  if (failing) return [];
  if (keys > 0) return [ok(CHECK, `${name}: ${issuer} answers, with ${counted(keys, 'key', 'keys')}`)];
  return [warning(CHECK, `${name}: ${issuer} has not answered yet`, 'run doctor again in a moment')];
}

function redirectFindings({ name, redirectUris }: ProviderReport): Finding[] {
  if (!redirectUris) return [];
  const rest = redirectUris.length - URIS_SHOWN;
  const more = rest > 0 ? `, and ${rest} more, which net-portico status -o json lists` : '';
  return [ok(CHECK, `${name}: register as redirect URIs: ${redirectUris.slice(0, URIS_SHOWN).join(', ')}${more}`)];
}
