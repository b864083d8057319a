// The schema of the chart's values. Helm refuses what does not fit it, and editors complete from it.
import { BOOLEAN_FORMS } from '../src/config/scalars.ts';
import { REFERENCE } from '../src/settings/reference.ts';

type Schema = Record<string, unknown> | boolean;

const fields = (properties: Record<string, Schema>, ...required: string[]) => ({
  type: 'object',
  additionalProperties: false,
  properties,
  ...(required.length > 0 && { required }),
});
const listOf = (items: Schema) => ({ type: 'array', items });
const atLeast = (minimum: number) => ({ type: 'integer', minimum });
const matching = (pattern: RegExp, ...otherTypes: string[]) => ({
  type: ['string', ...otherTypes],
  pattern: pattern.source,
});

const BOOLEAN = { type: 'boolean' };
const TEXT = { type: 'string' };
const OBJECT = { type: 'object' };
const SCALAR = { type: ['string', 'number', 'boolean'] };
const TEXTS = { type: 'object', additionalProperties: SCALAR };
const IMAGE = matching(/^\S*$/);
const NAMED = { type: 'object', required: ['name'] };
const POD_COUNT = { ...matching(/^\d+%$/, 'integer'), minimum: 0 };

/** The label `app` is what Deployments and Services select by. */
const POD_LABELS = { ...TEXTS, properties: { app: false } };

/** Other charts' users write `cpu: null` for no limit. */
const QUANTITIES = {
  ...TEXTS,
  properties: {
    cpu: matching(/^(\d+\.?\d*|\.\d+)m?$/, 'number', 'null'),
    memory: matching(/^\d+(\.\d+)?(k|M|G|T|Ki|Mi|Gi|Ti)?$/, 'integer'),
  },
};

/** A key with nothing under it is null, and Helm drops that only where values.yaml has a default. */
const orNull = (properties: Record<string, { type: string }>) =>
  Object.fromEntries(Object.entries(properties).map(([key, each]) => [key, { ...each, type: [each.type, 'null'] }]));

const WORKLOAD = orNull({
  resources: fields({ requests: QUANTITIES, limits: QUANTITIES }),
  podSecurityContext: OBJECT,
  securityContext: OBJECT,
  nodeSelector: TEXTS,
  tolerations: listOf(OBJECT),
  affinity: OBJECT,
  topologySpreadConstraints: listOf(OBJECT),
  priorityClassName: TEXT,
  annotations: TEXTS,
  podLabels: POD_LABELS,
  podAnnotations: TEXTS,
  serviceAccount: fields({ annotations: TEXTS }),
  podDisruptionBudget: fields({ enabled: BOOLEAN, minAvailable: POD_COUNT, maxUnavailable: POD_COUNT }),
  extraArgs: listOf(SCALAR),
  extraEnv: listOf(fields({ name: TEXT, value: SCALAR, valueFrom: OBJECT }, 'name')),
  extraVolumes: listOf(NAMED),
  extraVolumeMounts: listOf({ type: 'object', required: ['name', 'mountPath'] }),
});

const AUTOSCALING = {
  enabled: BOOLEAN,
  external: BOOLEAN,
  minReplicas: atLeast(1),
  maxReplicas: atLeast(1),
  targetCPUUtilizationPercentage: atLeast(0),
  behavior: OBJECT,
};

const GATEWAY = {
  ...WORKLOAD,
  image: IMAGE,
  workers: atLeast(0),
  logLevel: { enum: ['', 'trace', 'debug', 'info', 'warn', 'warning', 'error', 'critical'] },
  replicas: atLeast(0),
  autoscaling: fields(AUTOSCALING, 'minReplicas', 'maxReplicas'),
  drain: fields(
    { propagationSeconds: atLeast(0), deadlineSeconds: atLeast(0) },
    'propagationSeconds',
    'deadlineSeconds',
  ),
};

function portsFrom(lowest: number) {
  const port = { ...atLeast(lowest), maximum: 65535 };
  return fields({ http: port, https: port });
}

const SERVICE = {
  type: { enum: ['', 'ClusterIP', 'NodePort', 'LoadBalancer'] },
  annotations: TEXTS,
  labels: TEXTS,
  externalTrafficPolicy: { enum: ['Cluster', 'Local'] },
  loadBalancerClass: TEXT,
  loadBalancerIP: TEXT,
  loadBalancerSourceRanges: listOf(TEXT),
  ipFamilyPolicy: { enum: ['SingleStack', 'PreferDualStack', 'RequireDualStack'] },
  ipFamilies: { ...listOf({ enum: ['IPv4', 'IPv6'] }), uniqueItems: true },
  nodePorts: portsFrom(1),
};

/** Serving sends cluster-local requests to the ports 80 and 443, so the internal Service takes no others. */
const SERVICES = {
  public: fields({ ...SERVICE, ports: portsFrom(0) }),
  internal: fields(SERVICE),
  private: fields({ ...SERVICE, ports: portsFrom(0), enabled: BOOLEAN }),
};

/** The controller takes text in any letter case, amid spaces and quotes, and takes empty text for the default. */
function typedText(pattern: string): Schema {
  const padding = String.raw`[\s"'“”‘’]*`;
  return { type: 'string', pattern: `^${padding}(${pattern})?${padding}$` };
}

const inAnyCase = (word: string) =>
  word.replace(/[a-z]/gi, (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`);

function settingSchema({ about, accepts, choices, range }: (typeof REFERENCE)[number]['settings'][number]): Schema {
  const description = `${about} Takes ${accepts}.`.replace(/\s+/g, ' ');
  if (range) return { description, anyOf: [{ type: ['integer', 'null'], ...range }, typedText('[+]?[0-9]+([.]0+)?')] };
  if (!choices) return { description };
  // Helm reads a bare off as false, which the controller takes for it.
  const unquoted =
    choices === BOOLEAN_FORMS ? [true, false, 1, 0] : [...choices, ...(choices.includes('off') ? [false] : [])];
  return { description, anyOf: [{ enum: [...unquoted, null] }, typedText(choices.map(inAnyCase).join('|'))] };
}

/** The templates refuse an unknown key, because they can say which one was meant. */
const SETTINGS = {
  type: 'object',
  properties: Object.fromEntries(
    REFERENCE.flatMap(({ settings }) => settings).map((setting) => [setting.key, settingSchema(setting)]),
  ),
};

const VALUES = {
  // A parent chart shares its own global values, and may name `enabled` as its condition.
  global: { ...OBJECT, properties: { imageRegistry: IMAGE, imagePullSecrets: listOf({ anyOf: [TEXT, NAMED] }) } },
  enabled: BOOLEAN,
  image: IMAGE,
  imagePullPolicy: { enum: ['', 'Always', 'IfNotPresent', 'Never'] },
  imagePullSecrets: listOf(fields({ name: TEXT }, 'name')),
  settings: SETTINGS,
  gatewayNamespace: matching(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/),
  createGatewayNamespace: BOOLEAN,
  gatewayNamespaceLabels: TEXTS,
  commonLabels: POD_LABELS,
  crds: fields({ enabled: BOOLEAN }),
  openshift: BOOLEAN,
  controller: fields({ ...WORKLOAD, replicas: atLeast(1) }, 'replicas'),
  signIn: fields(WORKLOAD),
  gateway: fields(GATEWAY, 'autoscaling', 'drain'),
  services: fields(SERVICES, 'public', 'internal', 'private'),
  monitoring: fields({
    podMonitors: BOOLEAN,
    alerts: BOOLEAN,
    interval: matching(/^(([1-9]|[1-5]\d|60)s|1m)?$/),
    dashboard: BOOLEAN,
    labels: { type: 'object', additionalProperties: TEXT },
  }),
  networkPolicies: BOOLEAN,
};

export const CHART_SCHEMA = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  $comment: 'Generated from hack/chart-schema.ts by `npm run manifests`.',
  ...fields(VALUES, 'gatewayNamespace', 'controller', 'gateway', 'services', 'monitoring'),
};
