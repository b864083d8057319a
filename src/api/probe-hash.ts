// Knative hashes Go's JSON encoding of a spec, so this file has to give the same bytes: declaration order,
// omitted empty values, map keys in byte order, and HTML-safe escapes.
import { hash } from 'node:crypto';
import type { PathSpec, RuleSpec, Spec, SplitSpec } from './kingress.ts';

type Encoded = string | undefined;

export function probeHash(spec: Spec, namespace: string, name: string): string {
  return hash('sha256', encodeSpec(spec) + namespace + name);
}

export function encodeSpec(spec: Spec): string {
  return struct({
    tls: list(spec.tls, (tls) =>
      struct({
        hosts: list(tls.hosts, text),
        secretName: optional(tls.secretName),
        secretNamespace: optional(tls.secretNamespace),
      }),
    ),
    rules: list(spec.rules, encodeRule),
    httpOption: optional(spec.httpOption),
  });
}

function encodeRule(rule: RuleSpec): string {
  return struct({
    hosts: list(rule.hosts, text),
    visibility: text(rule.visibility),
    http: rule.http ? struct({ paths: list(rule.http.paths, encodePath) ?? 'null' }) : undefined,
  });
}

function encodePath(path: PathSpec): string {
  return struct({
    path: optional(path.path),
    rewriteHost: optional(path.rewriteHost),
    headers: map(path.headers, ({ exact }) => struct({ exact: text(exact) })),
    splits: list(path.splits, encodeSplit) ?? 'null',
    appendHeaders: map(path.appendHeaders, text),
  });
}

function encodeSplit(split: SplitSpec): string {
  return struct({
    serviceNamespace: text(split.serviceNamespace),
    serviceName: text(split.serviceName),
    servicePort: typeof split.servicePort === 'string' ? text(split.servicePort) : String(split.servicePort),
    percent: split.percent === 0 ? undefined : String(split.percent),
    appendHeaders: map(split.appendHeaders, text),
  });
}

function struct(fields: Record<string, Encoded>): string {
  const present = Object.entries(fields).filter(([, value]) => value !== undefined);
  return `{${present.map(([name, value]) => `"${name}":${value}`).join(',')}}`;
}

function list<T>(items: readonly T[], encode: (item: T) => string): Encoded {
  return items.length === 0 ? undefined : `[${items.map(encode).join(',')}]`;
}

function map<T>(values: Readonly<Record<string, T>>, encode: (value: T) => string): Encoded {
  const entries = Object.entries(values).sort(([a], [b]) => Buffer.compare(Buffer.from(a), Buffer.from(b)));
  if (entries.length === 0) return undefined;
  return `{${entries.map(([key, value]) => `${text(key)}:${encode(value)}`).join(',')}}`;
}

function optional(value: string): Encoded {
  return value === '' ? undefined : text(value);
}

function text(value: string): string {
  return JSON.stringify(value).replace(
    /[<>&\u2028\u2029]/g,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}
