// A route's name leads back to its YAML, and is also the stamp by which a probe learns what a gateway serves. Lua reads
// the probe hash and the mount from it too: as route metadata, they would make a table larger and slower to rebuild.
import { hash } from 'node:crypto';
import { hashedProviderOf } from '../features/authentication/admission.ts';
import type { Policy } from '../model/policy.ts';
import { type Backend, type Rule, type Split, splitsOf } from '../model/rule.ts';
import { LISTED_FIELDS } from '../settings/policy.ts';

const UNAVAILABLE: readonly Split[] = [{ backend: undefined, weight: 100, appendHeaders: [] }];

/**
 * `shop/cart/spec.rules[1].http.paths[0]#DIGEST@HASH/shop/cart`. `attributed` says whether the route carries the name
 * of its Service.
 */
export function routeName(rule: Rule, attributed: boolean): string {
  const { owner, field, probeHash, mount } = rule;
  return `${owner}/${field}#${digestOf(rule, attributed)}@${probeHash}${mount?.rewriteResponses ? mount.prefix : ''}`;
}

/**
 * During an upgrade, the leader of one release probes gateways that another release has configured, and compares names.
 * So the hashed text, with the names and the order of its fields, never changes, whatever a rule gains. A later field
 * that has to be proven may be added only for the rules that use it.
 */
function digestOf(rule: Rule, attributed: boolean): string {
  const { match, action, service, mount } = rule;
  const splits = (action.type === 'unavailable' ? UNAVAILABLE : splitsOf(rule)).map(
    ({ backend, weight, appendHeaders }) => ({
      backend: backend && {
        name: backend.name,
        namespace: backend.namespace,
        target: hashedTarget(backend),
        http2: backend.http2,
        tls: backend.tls,
      },
      weight,
      appendHeaders,
    }),
  );
  const fields = {
    path: match.path,
    headers: match.headers,
    splits,
    rewriteHost: action.type === 'forward' ? action.rewriteHost : undefined,
    service: service.name,
    skipAuthorization: service.skipAuthorization,
    authorizationLabels: service.labels,
    inlined: rule.delegated,
    probeHash: rule.probeHash,
    owner: rule.owner,
    field: rule.field,
    namespace: service.namespace,
    visibility: match.visibility,
    redirectToHttps: rule.redirectToHttps,
    attributed,
    mount: mount && { prefix: mount.prefix, strip: mount.strip, rewriteResponses: mount.rewriteResponses },
    addsSlash: action.type === 'redirect',
    optionalSlash: mount?.optionalSlash || undefined,
    straysBeforeRoot: mount?.strays === 'always' || undefined,
    policies: service.policies?.map(hashedFieldsOf),
  };
  const text = JSON.stringify(fields);
  return hash('sha1', `string:${text.length}:${text}`).slice(0, 16);
}

function hashedTarget({ target }: Backend) {
  if ('service' in target) return { service: target.service, portName: target.portName };
  return { hostname: target.hostname, port: target.port };
}

function hashedFieldsOf(policy: Policy) {
  const fields = LISTED_FIELDS.filter(({ name }) => policy[name] !== undefined);
  return {
    ...Object.fromEntries(fields.map(({ name, hashed }) => [name, hashed(policy[name])])),
    clusterLocal: policy.clusterLocal,
    enforced: policy.enforced,
    origin: policy.origin,
    provider: hashedProviderOf(policy),
  };
}
