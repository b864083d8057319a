// Builders for manifests. An id is `namespace/name`.
import { INGRESS_CLASS } from '../../src/api/names.ts';

const KNATIVE = 'networking.internal.knative.dev/v1alpha1';

function metadata(id, more = {}) {
  const [namespace, name] = id.split('/');
  return { namespace, name, ...more };
}

/** A path of a KIngress. `to` is a Service's name, or percentages by name. */
export function path(to, { port = 80, headers, ...rest } = {}) {
  const shares = typeof to === 'string' ? { [to]: 100 } : to;
  return {
    ...rest,
    ...(headers && { headers: Object.fromEntries(Object.entries(headers).map(([name, exact]) => [name, { exact }])) }),
    splits: Object.entries(shares).map(([serviceName, percent]) => ({ serviceName, servicePort: port, percent })),
  };
}

export function rule(hosts, paths, visibility = 'ExternalIP') {
  return { hosts: [hosts].flat(), visibility, http: { paths: [paths].flat() } };
}

/** A hand-written KIngress. `tls` gives Secret names by host. */
export function kingress(id, rules, { labels, annotations, tls, ingressClass = INGRESS_CLASS, ...spec } = {}) {
  const [namespace] = id.split('/');
  const placed = structuredClone([rules].flat());
  for (const split of placed.flatMap((each) => each.http?.paths ?? []).flatMap((each) => each.splits ?? [])) {
    split.serviceNamespace ??= namespace;
  }
  const entries = Object.entries(tls ?? {}).map(([host, secretName]) => ({
    hosts: [host],
    secretName,
    secretNamespace: namespace,
  }));
  return {
    apiVersion: KNATIVE,
    kind: 'Ingress',
    metadata: metadata(id, {
      labels: labels ?? {},
      annotations: { 'networking.knative.dev/ingress.class': ingressClass, ...annotations },
    }),
    spec: { ...spec, rules: placed, ...(tls && { tls: entries }) },
  };
}

/** The KIngress of a Route, shaped as Serving writes it. `tags` gives a Service for each tag. */
export function route(
  id,
  to,
  { tags = {}, domain = 'example.com', clusterLocal = false, port = 80, labels, ...rest } = {},
) {
  const [namespace, name] = id.split('/');
  const revision = (target, options) => {
    const built = path(target, { port, ...options });
    for (const split of built.splits) {
      split.appendHeaders = { 'Knative-Serving-Namespace': namespace, 'Knative-Serving-Revision': split.serviceName };
    }
    return built;
  };
  const twins = (label, paths) => [
    rule(
      ['', '.svc', '.svc.cluster.local'].map((suffix) => `${label}.${namespace}${suffix}`),
      paths,
      'ClusterLocal',
    ),
    ...(clusterLocal ? [] : [rule(`${label}.${namespace}.${domain}`, paths)]),
  ];
  const tagged = Object.entries(tags);
  const rules = [
    ...twins(name, [
      ...tagged.map(([tag, each]) => revision(each, { headers: { 'Knative-Serving-Tag': tag } })),
      revision(to),
    ]),
    ...tagged.flatMap(([tag, each]) =>
      twins(`${tag}-${name}`, revision(each, { appendHeaders: { 'Knative-Serving-Tag': tag } })),
    ),
  ];
  return kingress(id, rules, {
    ...rest,
    labels: { 'serving.knative.dev/route': name, 'serving.knative.dev/service': name, ...labels },
  });
}

/** The KIngress of a DomainMapping named for its host, and the placeholder Service of its target. */
export function domainMapping(id, target, options = {}) {
  const [namespace, host] = id.split('/');
  const hop = path(target, { rewriteHost: `${target}.${namespace}.svc.cluster.local` });
  hop.splits[0].appendHeaders = { 'K-Original-Host': host };
  return [
    kingress(id, rule(host, hop), {
      ...options,
      labels: { 'serving.knative.dev/domainMappingUID': 'uid', ...options.labels },
    }),
    externalName(`${namespace}/${target}`, 'portico-internal.portico-system.svc.cluster.local', {
      labels: { 'serving.knative.dev/route': target },
      ports: [{ name: 'http2', port: 80 }],
    }),
  ];
}

/** The KIngress of a DomainMapping under Serving's feature domainmapping-direct-route-traffic, which names revisions. */
export function directDomainMapping(id, revision, { labels, ...options } = {}) {
  const [namespace, host] = id.split('/');
  const direct = path(revision);
  direct.splits[0].appendHeaders = {
    'K-Original-Host': host,
    'Knative-Serving-Namespace': namespace,
    'Knative-Serving-Revision': revision,
  };
  return kingress(id, rule(host, direct), {
    ...options,
    labels: { 'serving.knative.dev/domainMappingUID': 'uid', ...labels },
  });
}

export function externalName(id, name, { labels = {}, ports = [{ name: 'http', port: 80 }] } = {}) {
  return {
    apiVersion: 'v1',
    kind: 'Service',
    metadata: metadata(id, { labels }),
    spec: { type: 'ExternalName', externalName: name, ports },
  };
}

/** A Service and its EndpointSlice, which leads to one or more `{ address, port }`. The first one's port counts. */
export function service(id, backends, { name = 'http', port = 80, appProtocol } = {}) {
  const all = [backends].flat();
  return [
    {
      apiVersion: 'v1',
      kind: 'Service',
      metadata: metadata(id),
      spec: { ports: [{ name, port, ...(appProtocol && { appProtocol }) }] },
    },
    {
      apiVersion: 'discovery.k8s.io/v1',
      kind: 'EndpointSlice',
      metadata: metadata(id, { labels: { 'kubernetes.io/service-name': id.split('/')[1] } }),
      addressType: all[0]?.address.includes(':') ? 'IPv6' : 'IPv4',
      ports: [{ name, port: all[0]?.port ?? 1 }],
      endpoints: all.map(({ address, conditions }) => ({
        addresses: [address],
        conditions: conditions ?? { ready: true },
      })),
    },
  ];
}

export function namespace(name, labels = {}) {
  return { apiVersion: 'v1', kind: 'Namespace', metadata: { name, labels } };
}

export function configMap(name, data, labels = {}) {
  return { apiVersion: 'v1', kind: 'ConfigMap', metadata: { namespace: 'knative-serving', name, labels }, data };
}

export function settings(data) {
  return configMap('config-portico', data);
}

/** A Service names it with `labels: withPolicy(name)`. */
export function servicePolicy(id, spec) {
  const [namespace, name] = id.split('/');
  return { apiVersion: 'portico.knative.dev/v1alpha1', kind: 'ServicePolicy', metadata: { namespace, name }, spec };
}

export const withPolicy = (name) => ({ 'portico.knative.dev/policy': name });

/** One of Serving's own objects. `template` is the metadata in `spec.template`. */
export function servingObject(kind, id, { template, ...more } = {}) {
  const apiVersion = `serving.knative.dev/${kind === 'DomainMapping' ? 'v1beta1' : 'v1'}`;
  return { apiVersion, kind, metadata: metadata(id, more), spec: template ? { template: { metadata: template } } : {} };
}

/** The Kubernetes Service of a revision of `owner` with its EndpointSlice, labelled as Serving labels it. */
export function revision(id, owner, backends, { labels, annotations } = {}) {
  const [built, slice] = service(id, backends);
  const ofServing = { 'serving.knative.dev/service': owner, 'serving.knative.dev/configuration': owner };
  return [{ ...built, metadata: metadata(id, { labels: { ...ofServing, ...labels }, annotations }) }, slice];
}
