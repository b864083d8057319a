// The reconciler on a set of manifests, with no gateway and no cluster.
import { pino } from 'pino';
import { z } from 'zod';
import { dispatcherSpec } from '../../api/dispatcher.ts';
import { parseSpec, ROUTE_LABEL } from '../../api/kingress.ts';
import { idOf, type Manifest } from '../../api/manifest.ts';
import { DEFAULT_INSTALLATION, GATEWAY_PORTS, INGRESS_CLASS, KINGRESSES, PROVIDERS_NAME } from '../../api/names.ts';
import { describeProblem } from '../../api/problem.ts';
import { Inspection } from '../../diagnostics/inspection.ts';
import { statusReport } from '../../diagnostics/status.ts';
import { certificateProblems, isAdvice } from '../../diagnostics/wording.ts';
import type { ProviderRecord } from '../../features/authentication/providers/record.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import { Reconciler } from '../../reconciler/reconciler.ts';
import { parseSettings } from '../../settings/settings.ts';
import { fullHostOf, serviceFor } from '../../sources/dispatcher/address.ts';
import { dispatcherOwnerId } from '../../sources/dispatcher/source.ts';
import { taggedName } from '../../sources/mount.ts';
import { faultOf, originOfPolicy } from '../../sources/policies.ts';
import type { ManifestSet } from '../files/manifests.ts';
import { MemoryApi, objectKey } from './memory-api.ts';
import { isDispatcher, isKIngress, isServicePolicy, isSettings, overlooked, unreadSettings } from './overlooked.ts';

interface Rendering {
  readonly inspection: Inspection;
  /** Each begins with its `file:line`, where it has one. */
  readonly problems: string[];
  readonly warnings: string[];
}

/** Unlike `dev`, this judges as a cluster's controller would: no loopback backends, and the settings as written. */
export function offlineReconciler(api: MemoryApi, installation = DEFAULT_INSTALLATION): Reconciler {
  return new Reconciler({
    api,
    installation,
    ports: GATEWAY_PORTS,
    authenticate: async () => undefined,
    log: pino({ level: 'silent' }),
    lingerMs: 0,
  });
}

export function renderOffline({ manifests, errors }: ManifestSet, { assumeServices = false } = {}): Rendering {
  const api = new MemoryApi();
  const objects = manifests.map(({ manifest }) => manifest);
  // The controller would make these Services. One of the same name among the manifests is applied over its namesake.
  const ofDispatchers = objects
    .filter(isDispatcher)
    .map(({ metadata: { namespace = 'default', name } }) =>
      serviceFor({ namespace, name, uid: '' }, DEFAULT_INSTALLATION),
    );
  const assumed = [...(assumeServices ? assumedServices(objects) : []), ...ofDispatchers];
  for (const manifest of [...assumed, ...objects]) api.apply(manifest);
  for (const manifest of assumedProviders(objects)) api.apply(manifest);
  const reconciler = offlineReconciler(api);
  const unreadable = api.attach(reconciler);
  const targets = assumedTargets(objects, assumeServices, reconciler.inputs);
  for (const manifest of [...assumedServices(targets), ...targets]) api.apply(manifest);
  reconciler.flush();
  const inspection = new Inspection(reconciler, { probed: false });
  const { notices, certificates } = statusReport(inspection, '');
  const { table, kingresses, inputs } = reconciler;

  const settingsAt = manifests.find(({ manifest }) => isSettings(manifest))?.source;
  const problems = [...errors, ...overlooked(manifests)];
  const warnings = unreadSettings(manifests);
  for (const { manifest, source } of manifests) {
    const error = unreadable.get(objectKey(manifest));
    const id = idOf(manifest.metadata);
    if (error) problems.push(`${source}: ${error}`);
    else if (isDispatcher(manifest) || (isKIngress(manifest) && table.entry(id))) {
      const [kind, owner] = isDispatcher(manifest) ? ['Dispatcher', dispatcherOwnerId(id)] : ['KIngress', id];
      for (const each of inspection.standing(owner).problems)
        problems.push(`${source}: ${kind} "${id}": ${describeProblem(each)}`);
    } else if (isKIngress(manifest) && kingresses.observed.all().get(id)?.ingressClass) {
      const { deleting, ingressClass } = kingresses.observed.all().get(id) ?? {};
      const why = deleting ? 'it is being deleted' : `its class is ${ingressClass}`;
      warnings.push(`${source}: KIngress "${id}" is left out, as ${why}`);
    } else if (isServicePolicy(manifest)) {
      const policy = inputs.policies.get(id);
      // A team checks its policy without the operator's settings, and so without the identity providers.
      const isJudged = policy && ('fault' in policy || settingsAt);
      const fault = isJudged ? faultOf(policy, inputs) : undefined;
      if (fault) problems.push(`${source}: ${originOfPolicy(id)}: ${describeProblem(fault)}`);
    } else if (manifest.apiVersion.startsWith('serving.knative.dev/')) {
      const isAssumed = targets.some(({ metadata }) => idOf(metadata) === id);
      const fate = isAssumed ? 'is checked only for its name and tags' : 'is left out, but for its labels';
      warnings.push(`${source}: ${manifest.kind} "${id}" ${fate}; give the KIngress that Serving makes of it`);
    }
  }

  for (const { reason, detail, fix } of [...notices, ...certificates.flatMap(certificateProblems)]) {
    // An invalid policy is reported above, with its line. No gateway is there to enforce a valid one.
    if (reason === 'InvalidPolicy' || reason === 'NotEnforced') continue;
    if (reason === 'UnusedPolicy' && !objects.some(isKIngress)) continue;
    const located = ['InvalidSettings', 'IgnoredSetting'].includes(reason) && settingsAt ? `${settingsAt}: ` : '';
    const line = `${located}${detail}${fix ? `; ${fix}` : ''}`;
    // A client secret is seldom kept beside the manifests.
    (isAdvice({ reason }) || reason === 'IdentityProviderFailed' ? warnings : problems).push(line);
  }
  if (problems.length === 0 && table.entries().size === 0 && !settingsAt && !objects.some(isServicePolicy)) {
    problems.push(
      'there is nothing to check; give KIngresses of our class, Dispatchers, ServicePolicies, or config-portico',
    );
  }
  return { inspection, problems, warnings };
}

/** No resolver knows a name under `.invalid`, so a gateway that is run on the output sends no secret anywhere. */
const STAND_IN_SIGN_IN = {
  authorizationEndpoint: 'https://stand-in.invalid/authorize',
  tokenEndpoint: 'https://stand-in.invalid/token',
  scopes: [],
  clientAuthentication: [],
};

const textsSchema = z.object({ data: z.record(z.string(), z.string()) });

/**
 * Nothing asks the identity providers here. Unless their record is given, each is taken to answer and to offer sign-in,
 * with no keys.
 */
export function assumedProviders(manifests: readonly Manifest[]): Manifest[] {
  // A ConfigMap that cannot be read is reported when it is applied.
  const written = textsSchema.safeParse(manifests.findLast(isSettings)).data?.data;
  if (!written || manifests.some(({ metadata }) => metadata.name === PROVIDERS_NAME)) return [];
  const providers = parseSettings(written).settings?.['identity-providers'] ?? [];
  const records = providers.map(({ name, issuer }) => {
    const record: ProviderRecord = { issuer, discovery: { tokenIssuer: issuer, keys: [], signIn: STAND_IN_SIGN_IN } };
    return [name, JSON.stringify(record)];
  });
  const metadata = { namespace: DEFAULT_INSTALLATION.systemNamespace, name: PROVIDERS_NAME };
  return [{ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: Object.fromEntries(records) }];
}

/** A Service for each that the KIngresses name, with the ports that they name. Real ones are applied over these. */
function assumedServices(manifests: readonly Manifest[]): Manifest[] {
  const services = new Map<string, { metadata: Manifest['metadata']; ports: Set<string> }>();
  for (const { metadata, spec } of manifests.filter(isKIngress)) {
    const paths = parseSpec(spec).spec.rules.flatMap(({ http }) => http?.paths ?? []);
    for (const { serviceName, servicePort } of paths.flatMap(({ splits }) => splits)) {
      const named = { namespace: metadata.namespace, name: serviceName.trim() };
      const service = services.get(idOf(named)) ?? { metadata: named, ports: new Set() };
      if (named.name) services.set(idOf(named), service);
      service.ports.add(String(servicePort).trim().toLowerCase());
    }
  }
  const portOf = (typed: string) =>
    /^\d+$/.test(typed) ? { name: `port-${typed}`, port: Number(typed) } : { name: typed, port: 80 };
  return [...services.values()].map(({ metadata, ports }) => ({
    apiVersion: 'v1',
    kind: 'Service',
    metadata,
    spec: { ports: [...ports].map(portOf).filter(({ port }) => port >= 1 && port <= 65535) },
  }));
}

// A team keeps a Dispatcher beside its Knative Services, and has none of the KIngresses that Serving makes of those. So
// `render` gives each such target a cluster-local KIngress, which has only the target's name and tags.

/** The Kubernetes Service that every assumed target leads to. */
const BACKEND = 'assumed-revision';

const trafficSchema = z.object({ traffic: z.array(z.object({ tag: z.string().nullish() })) });

interface AssumedTarget {
  readonly namespace: string;
  readonly name: string;
  readonly tags: Set<string>;
}

/** With `assumeAll`, a target that is not among the manifests in any form exists too, with the tags that are named. */
function assumedTargets(manifests: readonly Manifest[], assumeAll: boolean, inputs: Inputs): Manifest[] {
  const byId = (wanted: Manifest[]) => new Map(wanted.map((manifest) => [idOf(manifest.metadata), manifest]));
  const routes = byId(manifests.filter(isKnativeServiceOrRoute));
  const kingresses = byId(manifests.filter(isKIngress));
  const dispatchers = byId(manifests.filter(isDispatcher));
  const plainServices = byId(manifests.filter(isPlainService));
  const targets = new Map<string, AssumedTarget>();

  function assume(namespace: string, name: string, namedTag?: string): void {
    const id = idOf({ namespace, name });
    const route = routes.get(id);
    const exists = route !== undefined || (assumeAll && !dispatchers.has(id) && !plainServices.has(id));
    if (!exists || kingresses.has(id)) return;
    const target = targets.get(id) ?? { namespace, name, tags: new Set() };
    for (const tag of route ? tagsOf(route) : [namedTag]) if (tag) target.tags.add(tag);
    targets.set(id, target);
  }

  for (const { metadata, spec } of dispatchers.values()) {
    const { namespace = 'default', name } = metadata;
    // A Knative Service that has the Dispatcher's own name is a conflict to report.
    assume(namespace, name);
    for (const { service, tag } of dispatcherSpec.safeParse(spec).data?.rules ?? []) {
      assume(namespace, service.trim(), tag?.trim());
    }
  }
  return [...targets.values()].map((target) => kingressOf(target, inputs));
}

function isKnativeServiceOrRoute({ apiVersion, kind }: Manifest): boolean {
  return apiVersion === 'serving.knative.dev/v1' && (kind === 'Service' || kind === 'Route');
}

function isPlainService({ apiVersion, kind, metadata }: Manifest): boolean {
  return apiVersion === 'v1' && kind === 'Service' && metadata.labels?.[ROUTE_LABEL] === undefined;
}

function tagsOf({ spec }: Manifest): string[] {
  return trafficSchema.safeParse(spec).data?.traffic.flatMap(({ tag }) => tag ?? []) ?? [];
}

function kingressOf({ namespace, name, tags }: AssumedTarget, inputs: Inputs): Manifest {
  const names = [name, ...[...tags].map((tag) => taggedName(name, tag, inputs))];
  const hosts = names.map((each) => fullHostOf({ namespace, name: each }, inputs.installation));
  const splits = [{ serviceNamespace: namespace, serviceName: BACKEND, servicePort: 80 }];
  return {
    apiVersion: KINGRESSES.apiVersion,
    kind: KINGRESSES.kind,
    metadata: {
      namespace,
      name,
      labels: { [ROUTE_LABEL]: name },
      annotations: { 'networking.knative.dev/ingress.class': INGRESS_CLASS },
    },
    spec: { rules: [{ hosts, visibility: 'ClusterLocal', http: { paths: [{ splits }] } }] },
  };
}
