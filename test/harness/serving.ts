// Knative Serving's objects, for tests on the local cluster.

import { inRepository, typescriptCommand } from './programs/repository.ts';
import { waitFor } from './wait.ts';

const SERVING = 'serving.knative.dev/v1';
export const KNATIVE_SERVICES = { apiVersion: SERVING, kind: 'Service', plural: 'services' };
export const DOMAIN_MAPPINGS = {
  apiVersion: 'serving.knative.dev/v1beta1',
  kind: 'DomainMapping',
  plural: 'domainmappings',
};

/** For `porticoCluster`. The image answers with its revision's name as `backend`. */
export const ECHO_IMAGE = { echo: typescriptCommand(inRepository('test/harness/echo-image.ts')) };

/** A Knative Service whose revision is `NAME-VERSION`. It keeps one pod unless `minScale` is 0. */
export function knativeService(id, { version = 'v1', image = 'echo', minScale = 1, traffic, ...metadata } = {}) {
  const [namespace, name] = id.split('/');
  const template = {
    metadata: { name: `${name}-${version}`, annotations: { 'autoscaling.knative.dev/min-scale': String(minScale) } },
    spec: { containers: [{ image: `dev.local/${image}` }] },
  };
  return {
    apiVersion: SERVING,
    kind: 'Service',
    metadata: { namespace, name, ...metadata },
    spec: { template, traffic },
  };
}

export const serviceReady = (portico, id) => portico.until(id, 'True', undefined, KNATIVE_SERVICES);

/** Waits for a Knative Service to show this URL, and resolves to its status. */
export function showsUrl(portico, id, url) {
  return waitFor(`${id} to show ${url}`, async () => {
    const { status } = await portico.object(id, KNATIVE_SERVICES);
    if (status?.url === url) return status;
    throw new Error(`it shows ${status?.url}`);
  });
}
