import { checkLimit, quote, Refusal, readAt, SETTINGS_LIMITS } from '../../config/refusal.ts';
import {
  parseBoolean,
  readBoolean,
  readChoice,
  readHostname,
  readList,
  readNamespace,
  readOrigin,
  readSecretName,
} from '../../config/scalars.ts';
import { checkLabelKey, checkLabelValue, readYamlSelector, type Selector } from '../../config/selector.ts';
import { BOOLEAN, choice, setting, type Warn } from '../../config/setting.ts';
import { parseTemplate, renderTemplate, type Template } from '../../config/template.ts';
import { fieldsOf, itemsOf, readText, readYaml, type YamlValue } from '../../config/yaml-value.ts';

const DEFAULT_PATH_TEMPLATE = '/{{.Namespace}}/{{.Name}}';
/** Pages commonly ask for these as their own, and a mount there would get those requests, with their bodies and tokens. */
const DEFAULT_RESERVED_PATHS = ['/api', '/static', '/assets'];

/** A value such as {{.Name}} never holds a slash, so the template's literal text alone decides a mount's depth. */
function readPathTemplate(text: string): { pathTemplate: Template; depth: number } {
  const pathTemplate = parseTemplate(`/${text.replace(/^\//, '').replace(/\/$/, '')}`);
  if ('problem' in pathTemplate) throw new Refusal(pathTemplate.problem);
  const refuse = (reason: string) => new Refusal(`${quote(text)} ${reason}`);

  const fields = pathTemplate.parts.filter((part) => typeof part !== 'string');
  if (fields.length === 0) throw refuse('gives every Service the same path; add a value such as {{.Name}}');
  for (const field of fields) {
    if (field.field === 'Domain') throw refuse('uses .Domain, which a path cannot; choose domains with "domains"');
    if ('key' in field) checkLabelKey(field.key);
  }

  const segments = renderTemplate(pathTemplate, () => 'x')
    .split('/')
    .slice(1);
  checkLimit(segments.length, SETTINGS_LIMITS.pathSegments, 'segments');
  for (const segment of segments) {
    if (segment === '') throw refuse('has an empty segment; remove the doubled "/"');
    if (segment.startsWith('.')) throw refuse('has a segment that starts with a dot; remove the dot');
    const [reserved] = /[^\w.~-]/u.exec(segment) ?? [];
    if (reserved) throw refuse(`holds ${quote(reserved)}; use only letters, digits, "-", ".", "_" and "~"`);
  }
  return { pathTemplate, depth: segments.length };
}

export interface SharedHost {
  /** Lower case, without port or final dot. */
  readonly host: string;
  /** As it is written. A host under `private-domains` is private whatever this says, so ask `isPrivateHost`. */
  readonly private: boolean | undefined;
  /** Starts with `/` and does not end with one. */
  readonly pathTemplate: Template;
  /** The number of segments in a rendered path. */
  readonly depth: number;
  /** Of one namespace's Services that have the same path, it goes to the one whose label has the earliest value. */
  readonly precedence: { readonly label: string; readonly values: readonly string[] } | undefined;
  readonly namespaceSelector: Selector | undefined;
  readonly domains: readonly string[] | undefined;
  readonly rootNamespace: string | undefined;
  readonly tls: { readonly secret: string } | { readonly issue: true } | undefined;
  readonly redirectHttp: boolean | undefined;
  /** An origin, without a final slash. */
  readonly url: string | undefined;
  readonly strays: 'redirect' | 'off';
  /** Each of these starts with `/` and does not end with one. */
  readonly reservedPaths: readonly string[];
  /** The reserved paths that the operator has written, under which an authorization server may have its pages. */
  readonly authorizationPaths: readonly string[];
  readonly finalSlash: 'required' | 'optional';
}

/** The fields of the long form, each with its text for the reference. */
export const SHARED_HOST_FIELDS = new Map([
  ['host', 'The hostname. Required.'],
  [
    'private',
    'Whether it is a [private host](access.md#private-hosts). Default: only if it is under `private-domains`.',
  ],
  ['path-template', `Where a Service is mounted. Default: \`${DEFAULT_PATH_TEMPLATE}\`.`],
  [
    'precedence',
    '`{label: KEY, values: [FIRST, SECOND]}` lets Services [share a path](shared-hosts.md#components-that-share-a-path). Default: none.',
  ],
  ['namespace-selector', 'The namespaces whose Services are mounted. Default: all.'],
  ['domains', 'Mount only Services of these domains from `config-domain`. Default: every external domain.'],
  ['root-namespace', 'The one namespace whose DomainMapping may name this host. Default: none.'],
  ['tls', "`{secret: NAME}` for a Secret in the controller's namespace, or `{issue: true}` to ask for a certificate."],
  ['redirect-http', "Whether plain HTTP is redirected to HTTPS. Default: each KIngress's `httpOption`."],
  ['url', 'The scheme, host and port by which clients reach the host, if not the host itself.'],
  [
    'strays',
    'With `redirect`, the default, a request that a mounted page sends outside its mount is redirected into it. `off` ends that.',
  ],
  [
    'reserved-paths',
    `Paths that no mount may take. Default: \`[${DEFAULT_RESERVED_PATHS.join(', ')}]\`, but for one that \`path-template\` begins with.`,
  ],
  [
    'final-slash',
    "`required`, the default, or `optional`: the published URL then has no final slash, and stands for the application's `/`.",
  ],
] as const);

function readSharedHosts(text: string, warn: Warn): readonly SharedHost[] {
  const seen = new Set<string>();
  const checkNotRepeated = (entry: SharedHost) => {
    if (seen.has(entry.host)) throw new Refusal(`${quote(entry.host)} is listed twice; keep one entry for each host`);
    seen.add(entry.host);
    return entry;
  };
  const bare = text.replace(/(^|\s)#.*/g, '$1').trim();
  const isYaml = /^[-[{&]|:(\s|$)/.test(bare);
  if (!isYaml) {
    const names = readList(bare);
    checkLimit(names.length, SETTINGS_LIMITS.sharedHosts, 'hosts');
    return names.map((name) => sharedHost(readHost(name, warn))).map(checkNotRepeated);
  }
  const items = itemsOf(readYaml(text));
  checkLimit(items.length, SETTINGS_LIMITS.sharedHosts, 'hosts');
  return items.map((item) => readAt(item, () => checkNotRepeated(readEntry(item, warn))));
}

function readHost(text: string, warn?: Warn): string {
  const host = readHostname(text);
  if (/:\d+$/.test(text)) {
    warn?.(`the port of ${quote(text)} is ignored; to publish it in URLs, use the long form and set "url"`);
  }
  return host;
}

function readEntry(item: YamlValue, warn: Warn): SharedHost {
  const warnHere: Warn = (message) => warn(message, item);
  if (typeof item.content === 'string') return sharedHost(readText(item, (text) => readHost(text, warnHere)));

  const fields = fieldsOf(item, [...SHARED_HOST_FIELDS.keys()]);
  const host = fields.get('host');
  if (!host) throw new Refusal('has no host; add one, as in "host: apps.example.com"');
  const hostname = readText(host, (text) => readHost(text, fields.has('url') ? undefined : warnHere));
  return sharedHost(hostname, fields);
}

type FieldName = Parameters<typeof SHARED_HOST_FIELDS.get>[0];

/** The short form has no fields, and so gets every default. */
function sharedHost(host: string, fields?: ReadonlyMap<FieldName, YamlValue>): SharedHost {
  const read = <T>(name: FieldName, reader: (value: YamlValue) => T) => {
    const value = fields?.get(name);
    return value && readAt(value, () => reader(value));
  };
  const readOne = <T>(name: FieldName, reader: (text: string) => T) => read(name, (value) => readText(value, reader));
  const { pathTemplate, depth } = readOne('path-template', readPathTemplate) ?? readPathTemplate(DEFAULT_PATH_TEMPLATE);
  const reserved = read('reserved-paths', (value) => readDistinct(value, readReservedPath, 'paths'));
  const anyMount = renderTemplate(pathTemplate, () => '*');
  return {
    host,
    private: readOne('private', readBoolean),
    pathTemplate,
    depth,
    precedence: read('precedence', readPrecedence),
    namespaceSelector: read('namespace-selector', readYamlSelector),
    domains: read('domains', readDomains),
    rootNamespace: readOne('root-namespace', readNamespace),
    tls: read('tls', readTls),
    redirectHttp: readOne('redirect-http', readBoolean),
    url: readOne('url', readOrigin),
    strays: readOne('strays', readStrays) ?? 'redirect',
    reservedPaths: reserved ?? DEFAULT_RESERVED_PATHS.filter((path) => !anyMount.startsWith(`${path}/`)),
    authorizationPaths: reserved ?? [],
    finalSlash: readOne('final-slash', (text) => readChoice(text, ['required', 'optional'])) ?? 'required',
  };
}

/** Reads a YAML list, or one text that lists the items. An item that is repeated is returned once. */
function readDistinct(value: YamlValue, readItem: (text: string) => string, what: string): string[] {
  const items =
    typeof value.content === 'string'
      ? readList(value.content).map(readItem)
      : itemsOf(value).map((item) => readText(item, readItem));
  checkLimit(items.length, SETTINGS_LIMITS.listItems, what);
  return [...new Set(items)];
}

function readDomains(value: YamlValue): readonly string[] {
  const domains = readDistinct(value, readHostname, 'domains');
  if (domains.length === 0) {
    throw new Refusal('an empty list mounts nothing; name a domain, or remove the field for all');
  }
  return domains;
}

function readPrecedence(value: YamlValue): SharedHost['precedence'] {
  const fields = fieldsOf(value, ['label', 'values']);
  const [label, listed] = [fields.get('label'), fields.get('values')];
  const values = listed ? readAt(listed, () => readDistinct(listed, checkedBy(checkLabelValue), 'values')) : [];
  if (!label || values.length === 0) {
    throw new Refusal('needs a label and its values, as in {label: component, values: [transformer, predictor]}');
  }
  return { label: readText(label, checkedBy(checkLabelKey)), values };
}

function checkedBy(check: (text: string) => void) {
  return (text: string) => {
    check(text);
    return text;
  };
}

/** YAML 1.1 tools write `off` back as `false`. */
function readStrays(text: string): SharedHost['strays'] {
  return parseBoolean(text) === false ? 'off' : readChoice(text, ['redirect', 'off']);
}

function readReservedPath(text: string): string {
  const path = `/${text.replace(/^\//, '').replace(/\/\*?$/, '')}`;
  if (/^(\/[\w.~-]+)+$/.test(path)) return path;
  throw new Refusal(`${quote(text)} is not a path below the root; write whole segments, such as /api`);
}

function readTls(value: YamlValue): SharedHost['tls'] {
  const fields = fieldsOf(value, ['secret', 'issue']);
  const secret = fields.get('secret');
  const issueField = fields.get('issue');
  const issue = issueField !== undefined && readText(issueField, readBoolean);
  if (secret && issue) throw new Refusal('has both "secret" and "issue"; keep one');
  if (secret) return { secret: readText(secret, readSecretName) };
  return issue ? { issue } : undefined;
}

export const MOUNT_SETTINGS = {
  'shared-hosts': setting(
    { accepts: 'hostnames separated by commas or spaces, or a YAML list', read: readSharedHosts },
    {
      about: `The hosts on which every external Service gets a path of its own, by default /NAMESPACE/NAME. Write one
        or more hostnames, or a YAML list in which only \`host\` is required.`,
      default: '',
      example: [
        '- host: apps.example.com',
        '  path-template: "/{{.Namespace}}/{{.Name}}"',
        '  namespace-selector: {matchLabels: {team: web}}',
        '  domains: [example.com]',
        '  root-namespace: portal',
        '  tls: {secret: apps-cert}',
        '  redirect-http: true',
        '- host: localhost',
        '  url: http://localhost:30080',
        '',
      ].join('\n'),
    },
  ),
  'per-service-hosts': setting(choice('keep', 'drop'), {
    about: `With \`drop\`, a mounted Service loses its own external hostname. Cluster-local names and ACME challenge
      paths stay. gRPC clients cannot send a prefix, so they need \`keep\`.`,
    default: 'keep',
  }),
  'publish-url': setting(BOOLEAN, {
    about: 'Whether `status.url` of a mounted Route and Service shows its first mount.',
    default: 'true',
  }),
};
