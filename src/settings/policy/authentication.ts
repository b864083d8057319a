import { Refusal } from '../refusal.ts';
import { fieldsOf, itemsOf, readText, type YamlValue } from '../yaml-value.ts';
import { readTexts } from './lists.ts';

/** Admits a user whose token has this claim with one of these values. */
export interface ClaimRule {
  readonly claim: string;
  readonly values: readonly string[];
}

export interface Authentication {
  /** The name of one of the operator's `identity-providers`. */
  readonly provider: string;
  /** The audiences of bearer tokens. Without any, the provider's `client-id` is the one. */
  readonly audiences: readonly string[];
  /** Any entry admits. Without any, whoever is signed in is admitted. */
  readonly allow: readonly ClaimRule[];
  /** These need no login. They are paths as the application sees them, and each ends at a segment. */
  readonly publicPaths: readonly string[];
}

export function readAuthentication(value: YamlValue): Authentication {
  const fields = fieldsOf(value, ['provider', 'audiences', 'allow', 'publicPaths']);
  const provider = fields.get('provider');
  if (!provider) throw new Refusal("has no provider; name one of the operator's identity-providers", value);
  const allow = fields.get('allow');
  return {
    provider: readText(provider, String),
    audiences: readTexts(fields.get('audiences'), String),
    allow: allow ? itemsOf(allow).map(readClaimRule) : [],
    publicPaths: readTexts(fields.get('publicPaths'), String),
  };
}

function readClaimRule(value: YamlValue): ClaimRule {
  const fields = fieldsOf(value, ['claim', 'values']);
  const claim = fields.get('claim');
  const values = readTexts(fields.get('values'), String);
  if (!claim) throw new Refusal('has no claim; add one, such as "claim: groups"', value);
  if (values.length === 0) throw new Refusal('has no values; list those that admit a user', value);
  return { claim: readText(claim, String), values };
}
