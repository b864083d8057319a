// The controller makes its own certificates, and hands the CA to the gateways and the API server, so that installing
// it needs no further step.

import { z } from 'zod';
import { configMapData, type Manifest, secretData } from '../api/manifest.ts';
import {
  CONFIG_MAPS,
  CONTROLLER_NAME,
  IDENTITY_NAME,
  MUTATING_WEBHOOKS,
  pathOf,
  type Resource,
  SECRETS,
  VALIDATING_WEBHOOKS,
} from '../api/names.ts';
import { type Identity, readIdentity, renewIdentity, WORKER_ISSUER } from '../pki/identity.ts';
import type { Job } from '../status/job.ts';
import type { Context } from './controller.ts';

const TRUST_NAME = 'portico-xds-ca';
const RENEWAL_CHECK_MS = 3_600_000;
const WEBHOOKS = [
  [MUTATING_WEBHOOKS, 'routes.webhook.portico.knative.dev'],
  [VALIDATING_WEBHOOKS, 'config.webhook.portico.knative.dev'],
] as const;

const webhooksSchema = z.array(z.looseObject({ clientConfig: z.looseObject({ caBundle: z.string().optional() }) }));

export class IdentityKeeper {
  readonly #context: Context;
  readonly #job: Job;
  readonly #onChange: (identity: Identity) => void;
  /** The watched objects as they were last seen, by name. */
  readonly #seen = new Map<string, Manifest | undefined>();
  /** The Secret's last good content. If the Secret is deleted, this is stored again, so no gateway needs a new CA. */
  #data: Record<string, string> | undefined;

  constructor(context: Context, onChange: (identity: Identity) => void) {
    this.#context = context;
    this.#onChange = onChange;
    const { reconciler } = context;
    const plan = () => (reconciler.leading ? () => this.#maintain() : undefined);
    this.#job = reconciler.startJob({ purpose: "maintain the controller's certificates", delayMs: 0, plan });
  }

  async start(): Promise<void> {
    const { systemNamespace, gatewayNamespace } = this.#context.reconciler.inputs.installation;
    setInterval(() => this.#job.request(), RENEWAL_CHECK_MS).unref();
    await Promise.all([
      this.#follow(SECRETS, IDENTITY_NAME, systemNamespace),
      this.#follow(CONFIG_MAPS, TRUST_NAME, gatewayNamespace),
      ...WEBHOOKS.map(([resource, name]) => this.#follow(resource, name)),
    ]);
  }

  #follow(resource: Resource, name: string, namespace?: string): Promise<void> {
    const see = (manifest: Manifest | undefined) => {
      this.#seen.set(name, manifest);
      const data = name === IDENTITY_NAME && manifest ? secretData(manifest) : undefined;
      const identity = readIdentity(data);
      if (identity) {
        this.#data = data;
        this.#onChange(identity);
      }
      this.#job.request();
    };
    const selection = { resource, namespace, fieldSelector: `metadata.name=${name}` };
    return this.#context.watches.add({ ...selection, onPut: see, onDelete: () => see(undefined) }).start();
  }

  /** Renews the certificates if they are due, and then hands out their CA. */
  async #maintain(): Promise<void> {
    const { client, reconciler } = this.#context;
    const { systemNamespace, gatewayNamespace, clusterDomain } = reconciler.inputs.installation;
    const service = `${CONTROLLER_NAME}.${systemNamespace}.svc`;
    // Issuing takes a while, and a Secret that is stored meanwhile must make the write fail.
    const stored = this.#seen.get(IDENTITY_NAME);
    // A replica that has seen only damaged content mends that, because the gateways trust its CA.
    const known = this.#data ?? (stored && secretData(stored));
    const data = await renewIdentity(WORKER_ISSUER, known, [service, `${service}.${clusterDomain}`]);
    if (data !== this.#data || !stored || !readIdentity(secretData(stored))) {
      const encoded = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
      const metadata = { namespace: systemNamespace, name: IDENTITY_NAME };
      // The CA is handed out only once the watch shows that this write, and not another replica's, is the stored one.
      await client.save(SECRETS, { metadata, ...stored, data: Object.fromEntries(encoded) });
      return;
    }

    const trust = data['ca.crt'] ?? '';
    const published = this.#seen.get(TRUST_NAME);
    if (!published || configMapData(published)['ca.crt'] !== trust) {
      const metadata = { namespace: gatewayNamespace, name: TRUST_NAME };
      await client.save(CONFIG_MAPS, { metadata, ...published, data: { 'ca.crt': trust } });
    }
    await this.#updateWebhooks(trust);
  }

  /** Gives the API server the CA with which it checks the controller's webhooks. */
  async #updateWebhooks(trust: string): Promise<void> {
    const { client } = this.#context;
    const caBundle = Buffer.from(trust).toString('base64');
    for (const [resource, name] of WEBHOOKS) {
      const configuration = this.#seen.get(name);
      const present = webhooksSchema.parse(configuration?.webhooks ?? []);
      if (present.every(({ clientConfig }) => clientConfig.caBundle === caBundle)) continue;
      const webhooks = present.map((webhook) => ({ ...webhook, clientConfig: { ...webhook.clientConfig, caBundle } }));
      const metadata = { resourceVersion: configuration?.metadata.resourceVersion };
      await client.patch(pathOf(resource, { name }), { metadata, webhooks });
    }
  }
}
