// Turns one generation of a KIngress into claims.

import { isTenant, type KIngress, type RuleSpec } from '../../api/kingress.ts';
import { wildcardOver } from '../../api/names.ts';
import { invalid, type Problem, quote } from '../../api/problem.ts';
import { parseBoolean } from '../../config/scalars.ts';
import type { SharedHost } from '../../features/mounts/shared-hosts.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { borderProblem } from '../../model/borders.ts';
import type { Claim, ClaimedCertificate } from '../../model/claim.ts';
import { closureOf } from '../../model/policy.ts';
import { withoutHidden } from '../../model/precedence.ts';
import { isPrivateHost } from '../../model/privacy.ts';
import { ANY_HOST, type DraftRule, finishRule, isChallenge, isPublic, type Rule } from '../../model/rule.ts';
import { isLabelledClusterLocal } from '../knative-routes.ts';
import { claimedMount, type Place, placeMount, readMountOptions, type Target, targetsOf } from '../mount.ts';
import { readHost } from '../validation.ts';
import type { History } from './history.ts';
import { type Path, type ResolvedPath, readMatch } from './path.ts';
import type { PlanningContext } from './plan.ts';

/** Serving's annotation for a Service that wants no certificate, in its three spellings. */
const DECLINES_CERTIFICATE = ['disable-external-domain-tls', 'disable-auto-tls', 'disableAutoTLS'].map(
  (name) => `networking.knative.dev/${name}`,
);

interface ClaimsContext extends PlanningContext {
  readonly history: History;
  /** Whatever is wrong with the KIngress is added here. */
  readonly problems: Problem[];
  resolve(path: Path): ResolvedPath;
}

export function planClaims(context: ClaimsContext): { claims: Claim[]; waiting: string | undefined } {
  const { kingress, owner, inputs, history, problems } = context;
  const targets = targetsOf(kingress, inputs);
  const rulesByHost = new Map<string, readonly Rule[]>();
  const mounts = new Map<string, Claim>();
  let waiting: string | undefined;

  for (const [index, spec] of kingress.spec.rules.entries()) {
    const target = targets.get(index);
    if (target && isLabelledClusterLocal(kingress, inputs, target.name)) {
      waiting ??= 'the Service is labelled cluster-local, and Serving has yet to remove its public hosts';
      continue;
    }
    const { places, faults, undecided } = placesOf(target, inputs);
    // With `per-service-hosts: drop`, a Service's own host is also withheld while its mount is undecided. Otherwise
    // that host would be served for a moment, and then disappear.
    const dropsOwnHost = (places.length > 0 || undecided) && inputs.settings['per-service-hosts'] === 'drop';
    if (dropsOwnHost && places.length === 0) waiting ??= undecided;
    const isOnlyOnPrivateMounts =
      Boolean(dropsOwnHost) && places.every(({ shared }) => isPrivateHost(shared.host, inputs.settings));

    const planned = planRule(spec, `spec.rules[${index}]`, isOnlyOnPrivateMounts, context);
    const [firstHostRules = []] = planned.values();
    problems.push(...faults);
    for (const claim of planMounts(places, firstHostRules, context)) {
      const key = claim.host + claim.mount?.prefix;
      if (!mounts.has(key)) mounts.set(key, claim);
    }
    for (const [host, all] of planned) {
      const rules = dropsOwnHost ? all.filter(({ match }) => isChallenge(match)) : all;
      if (rules.length > 0) rulesByHost.set(host, rulesByHost.get(host)?.concat(rules) ?? rules);
    }
  }

  const tlsFor = readTlsEntries(kingress, history, problems);
  const servingCertifies = isTenant(kingress) && inputs.network.externalDomainTls;
  const declines = DECLINES_CERTIFICATE.some((key) => parseBoolean(kingress.annotations[key] ?? ''));
  const hosts = [...rulesByHost].map(
    ([host, rules]): Claim => ({
      owner,
      host,
      mount: undefined,
      rules: withoutHidden(isTenant(kingress) ? challengesFirst(rules) : rules),
      tls: tlsFor(host),
      wantsCertificate: !servingCertifies && !declines,
    }),
  );
  return { claims: hosts.concat([...mounts.values()]), waiting: history.waiting ?? waiting };
}

/** Some versions of Serving write a host's challenge after its catch-all. */
function challengesFirst(rules: readonly Rule[]): readonly Rule[] {
  const challenges = rules.filter(({ match }) => isChallenge(match));
  return challenges.length > 0 ? [...challenges, ...rules.filter(({ match }) => !isChallenge(match))] : rules;
}

function planRule(spec: RuleSpec, ruleField: string, isOnlyOnPrivateMounts: boolean, context: ClaimsContext) {
  const { kingress, inputs, history, quota, problems } = context;
  const rulesByHost = new Map<string, readonly Rule[]>(
    readRuleHosts(spec, ruleField, context).map((host) => [host, []]),
  );
  const paths = spec.http?.paths ?? [];
  if (paths.length === 0) problems.push(invalid(`${ruleField}.http.paths`, 'there is no path', 'add one'));
  const hasPublicHost =
    spec.visibility === 'ExternalIP' && [...rulesByHost.keys()].some((host) => !isPrivateHost(host, inputs.settings));

  for (const [position, pathSpec] of paths.entries()) {
    const field = `${ruleField}.http.paths[${position}]`;
    const match = readMatch(pathSpec, spec.visibility, field, problems);
    if (!match) continue;
    // A challenge's path is never mounted, and stays on a host that is otherwise dropped.
    const isOnPublicHost = hasPublicHost && (!isOnlyOnPrivateMounts || isChallenge(match));
    const path = { spec: pathSpec, match, field, probeHash: kingress.hash, isOnPublicHost };
    const present = context.resolve(path);
    problems.push(...present.problems);

    const finish = (drafts: readonly DraftRule[], shared: SharedHost | undefined) => {
      const redirect =
        match.visibility === 'ExternalIP' && !isChallenge(match) ? httpsRedirect(shared, context) : STAYS;
      return drafts.map((draft) => finishRule({ ...draft, ...redirect }));
    };
    // To save memory, the hosts of a rule share its Rule objects. A shared host, or one with a stand-in, gets its own.
    let common: readonly Rule[] | undefined;
    for (const [host, rules] of rulesByHost) {
      const drafts = onHost(host, history.standIn(host, path, present) ?? present.rules, context);
      for (const draft of drafts) {
        quota.spend(draft);
        // A Dispatcher reports its own paths, so that one of them does not hold up the whole domain.
        const closure = closureOf(draft);
        if (closure && (!draft.dispatched || closure.owner === draft.owner)) problems.push(closure);
      }
      const shared = inputs.sharedHost(host);
      const isCommon = drafts === present.rules && !shared;
      const added = (isCommon && common) || finish(drafts, shared);
      if (isCommon) common = added;
      rulesByHost.set(host, rules.length === 0 ? added : rules.concat(added));
    }
  }
  return rulesByHost;
}

/**
 * To a pod, the domain cart.shop means the Service `cart` of the namespace `shop`, if that exists. Another namespace may
 * serve that domain in public, but must not get the pods' requests that `cart` has no rule for.
 */
function onHost(host: string, drafts: readonly DraftRule[], { owner, inputs }: ClaimsContext): readonly DraftRule[] {
  const [name, namespace, ...more] = host.split('.');
  const isAnothers = namespace && more.length === 0 && namespace !== owner.namespace && owner.trust === 'tenant';
  if (!isAnothers || !inputs.services.get(`${namespace}/${name}`)) return drafts;
  return drafts.map((draft) => (isPublic(draft) ? { ...draft, match: { ...draft.match, notForPods: true } } : draft));
}

function readRuleHosts(spec: RuleSpec, field: string, { owner, inputs, problems }: ClaimsContext): string[] {
  if (spec.hosts.length === 0) return [ANY_HOST];
  return spec.hosts.flatMap((typed, index) => {
    const at = `${field}.hosts[${index}]`;
    const host = readHost(typed, at, problems);
    if (!host) return [];
    const problem = borderProblem(owner, { host, isPublic: spec.visibility === 'ExternalIP', field: at }, inputs);
    if (problem) problems.push(problem);
    return problem ? [] : host;
  });
}

interface PlaceOnHost {
  readonly shared: SharedHost;
  readonly place: Place;
}

/** Where a target is mounted. `undecided` says why some shared host cannot tell that yet. */
function placesOf(target: Target | undefined, inputs: Inputs) {
  const places: PlaceOnHost[] = [];
  const faults: Problem[] = [];
  let undecided: string | undefined;
  if (!target) return { places, faults, undecided };
  for (const shared of inputs.settings['shared-hosts']) {
    const placement = placeMount(shared, target, inputs);
    if ('prefix' in placement) places.push({ shared, place: placement });
    else if ('problem' in placement) faults.push(placement.problem);
    else if (placement.undecided) undecided = placement.skipped;
  }
  return { places, faults, undecided };
}

function planMounts(places: readonly PlaceOnHost[], rules: readonly Rule[], context: ClaimsContext): Claim[] {
  const { kingress, owner, quota, problems } = context;
  if (places.length === 0) return [];
  const mountable = withoutHidden(rules.filter(({ match }) => !isChallenge(match)));
  if (mountable.length === 0) return [];
  return places.map(({ shared, place }) => {
    const mount = readMountOptions(shared, place.prefix, kingress.annotations, problems);
    const redirect = httpsRedirect(shared, context);
    const mounted = mountable.map((rule) => {
      quota.spend(rule);
      const match = { ...rule.match, path: mount.prefix + rule.match.path };
      return finishRule({ ...rule, match, mount, ...redirect });
    });
    const claimed = claimedMount(shared, place);
    return { owner, host: shared.host, mount: claimed, rules: mounted, tls: undefined, wantsCertificate: false };
  });
}

type HttpsRedirect = Pick<Rule, 'redirectToHttps' | 'httpsAuthority'>;

const STAYS: HttpsRedirect = { redirectToHttps: false, httpsAuthority: undefined };

function httpsRedirect(shared: SharedHost | undefined, { kingress, inputs }: PlanningContext): HttpsRedirect {
  const wanted = shared?.redirectHttp ?? kingress.spec.httpOption === 'Redirected';
  if (!wanted || inputs.settings['https-redirects'] !== 'gateway') return STAYS;
  const httpsAuthority = shared?.url?.startsWith('https:') ? new URL(shared.url).host : undefined;
  return { redirectToHttps: true, httpsAuthority };
}

const SECRET_NAME = /^[a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?$/;

/** Returns the lookup of a host's `tls` entry. An exact name beats a wildcard, and an earlier entry a later one. */
function readTlsEntries({ spec, namespace }: KIngress, history: History, problems: Problem[]) {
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
