// KServe from its own charts. The local cluster has no cert-manager, so the webhooks get their certificate here.
import { join } from 'node:path';
import { testAuthority, tlsSecret } from '../certificates.ts';
import { helm, objectsIn } from '../helm.ts';
import { namespace } from '../objects.ts';

/** `charts` is from `fetchKServe`. The cluster needs Serving, and the image `kserve-controller`. */
export async function installKServe(cluster, charts, values) {
  const render = async (chart) => {
    const args = ['template', chart, join(charts, chart), '--namespace=kserve', '--values=-'];
    return objectsIn(await helm(undefined, args, JSON.stringify(values)));
  };
  const all = [...(await render('kserve-crd')), ...(await render('kserve-resources'))];
  const objects = all.filter(({ apiVersion }) => !apiVersion.startsWith('cert-manager.io/'));

  const authority = await testAuthority();
  const { secretName, dnsNames } = all.find(({ kind }) => kind === 'Certificate').spec;
  const certificate = tlsSecret('kserve', secretName, await authority.issue(dnsNames));
  for (const { clientConfig } of objects.flatMap(({ webhooks = [] }) => webhooks)) {
    clientConfig.caBundle = Buffer.from(authority.certificate).toString('base64');
  }

  // The other container guards the metrics. The command is a path in the image, and the probe would wait for 30 s.
  const pod = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const [manager] = pod.containers;
  const readinessProbe = { ...manager.readinessProbe, initialDelaySeconds: 0, periodSeconds: 1 };
  pod.containers = [{ ...manager, command: undefined, readinessProbe }];
  await cluster.install([namespace('kserve'), certificate, ...objects]);
}
