// What the leading controller keeps in the cluster for sign-in: the session key, the service's configuration, the
// record of ended sessions, and the number of the service's pods.
import { randomBytes } from 'node:crypto';
import { Gauge } from 'prom-client';
import { z } from 'zod';
import { DEPLOYMENTS, ENDED_SESSIONS_NAME, pathOf, SESSION_KEY_NAME, SIGN_IN_NAME } from '../../../api/names.ts';
import type { Context } from '../../../controller/controller.ts';
import type { Inputs } from '../../../inputs/inputs.ts';
import { Collection } from '../../../model/collection.ts';
import type { View } from '../../../reconciler/view.ts';
import type { Api, JobOptions } from '../../../status/job.ts';
import { type IdentityProvider, offersSignIn } from '../identity-providers.ts';
import { exists, originOf, ownSecret, SESSION_KEY_LENGTH } from '../providers/provider.ts';
import type { AllowEntry } from '../schema.ts';
import { CONFIG_KEY, type ProviderConfig, type SignInConfig } from './config.ts';
import { sessionIssuer } from './keys.ts';
import { newRecord } from './service/ended-sessions.ts';

const PODS = 2;
/** Tenants name claims too, and must not fill the Secret. A session fetches any other claim when a route reads it. */
const MAX_CLAIMS = 128;

export function provisioningJobs(view: View, api: Api): JobOptions[] {
  const { inputs } = view;
  const metadataOf = (name: string) => ({ namespace: inputs.installation.systemNamespace, name });

  // Deleting the key's Secret ends every session, and a new key is made.
  const planKey = () => {
    if (!offersSignIn(inputs.settings) || !view.leading) return undefined;
    const secret = ownSecret(SESSION_KEY_NAME, inputs);
    if (secret.pending || exists(secret)) return undefined;
    const data = { 'session-key': btoa(randomBytes(SESSION_KEY_LENGTH).toString('base64url')) };
    return () => api.save({ apiVersion: 'v1', kind: 'Secret', metadata: metadataOf(SESSION_KEY_NAME), data });
  };

  const planRecord = () => {
    if (!offersSignIn(inputs.settings) || !view.leading || inputs.configMaps.get(ENDED_SESSIONS_NAME)) return undefined;
    const metadata = metadataOf(ENDED_SESSIONS_NAME);
    return () => api.save({ apiVersion: 'v1', kind: 'ConfigMap', metadata, data: newRecord(Date.now()) });
  };

  // The record exists once sign-in has been on. From then on the Secret follows the settings, so that no client secret
  // stays behind in it.
  const planConfig = () => {
    if (!inputs.configMaps.get(ENDED_SESSIONS_NAME) || !leadsWithSettings(view)) return undefined;
    const { pending, credentials } = ownSecret(SIGN_IN_NAME, inputs);
    const config = serviceConfig(inputs);
    const text = JSON.stringify(config);
    if (pending || !config || text === credentials?.signInConfig?.reveal()) return undefined;
    const metadata = {
      ...metadataOf(SIGN_IN_NAME),
      resourceVersion: view.secrets.versionOf(`${inputs.installation.systemNamespace}/${SIGN_IN_NAME}`),
    };
    const data = { [CONFIG_KEY]: Buffer.from(text).toString('base64') };
    return () => api.save({ apiVersion: 'v1', kind: 'Secret', metadata, data });
  };

  return [
    { purpose: 'make the session key', delayMs: 0, plan: planKey },
    { purpose: 'begin the record of ended sessions', delayMs: 0, plan: planRecord },
    { purpose: 'configure the sign-in service', delayMs: 0, plan: planConfig },
  ];
}

/** The defaults may be standing in for the settings, and must not take sign-in away. */
function leadsWithSettings(view: View): boolean {
  return view.leading && view.settings.state.data !== undefined;
}

/** There is none while a Secret is still being read. */
function serviceConfig(inputs: Inputs): SignInConfig | undefined {
  const { 'identity-providers': providers, 'sign-in-host': signInHost } = inputs.settings;
  const sessionKey = ownSecret(SESSION_KEY_NAME, inputs).credentials?.sessionKey?.reveal();
  const secrets = providers.flatMap(({ clientSecret, caSecret }) => [clientSecret ?? [], caSecret ?? []].flat());
  if (!sessionKey || secrets.some((name) => ownSecret(name, inputs).pending)) return undefined;
  return {
    sessionKey,
    signInOrigin: signInHost && originOf(signInHost, inputs),
    providers: providers.flatMap((provider) => providerConfig(provider, inputs) ?? []),
  };
}

function providerConfig(provider: IdentityProvider, inputs: Inputs): ProviderConfig | undefined {
  const { name, clientId, caSecret, authorizationParameters, logoutUrl, maxSessionAgeMs } = provider;
  const clientSecret = provider.clientSecret && ownSecret(provider.clientSecret, inputs).credentials?.clientSecret;
  const discovery = inputs.providerRecord(provider)?.discovery;
  const authorities = caSecret ? [...(ownSecret(caSecret, inputs).authorities ?? [])] : [];
  // The system's roots must not stand in for a CA that is missing.
  if (!clientId || !clientSecret || !discovery?.signIn || (caSecret && authorities.length === 0)) return undefined;
  return {
    ...discovery.signIn,
    name,
    tokenIssuer: discovery.tokenIssuer,
    sessionIssuer: sessionIssuer(provider),
    clientId,
    clientSecret: clientSecret.reveal(),
    authorities,
    scopes: [...(provider.scopes ?? discovery.signIn.scopes)],
    authorizationParameters,
    logoutUrl,
    maxSessionAgeMs,
    claims: claimsReadOf(provider, inputs),
  };
}

/** The operator's come first. */
function claimsReadOf({ name, allow }: IdentityProvider, inputs: Inputs): string[] {
  const claimsIn = (entries: readonly AllowEntry[]): string[] =>
    entries.flatMap((entry) => ('all' in entry ? claimsIn(entry.all) : 'claim' in entry ? [entry.claim] : []));
  const [enforced = [], own = []] = [inputs.settings['enforced-policies'], [...inputs.policies.all().values()]].map(
    (policies) =>
      policies.flatMap((policy) => {
        const authentication = 'spec' in policy ? policy.spec.authentication : undefined;
        return authentication?.provider === name ? claimsIn(authentication.allow) : [];
      }),
  );
  return [...new Set([...claimsIn(allow), ...enforced, ...own.sort()])].slice(0, MAX_CLAIMS);
}

const deploymentSchema = z.object({
  spec: z.object({ replicas: z.number() }),
  status: z.object({ readyReplicas: z.number().default(0) }),
});

/** The Deployment's manifest has no `replicas`, so no tool that applies it sees a difference. More pods are left alone. */
export function scaleSignIn({ client, reconciler, watches }: Context): void {
  const { inputs } = reconciler;
  const address = { namespace: inputs.installation.systemNamespace, name: SIGN_IN_NAME };
  const deployments = new Collection<z.infer<typeof deploymentSchema>>();
  const reflector = watches.add({
    resource: DEPLOYMENTS,
    namespace: address.namespace,
    fieldSelector: `metadata.name=${SIGN_IN_NAME}`,
    onPut: (manifest) => deployments.set(SIGN_IN_NAME, deploymentSchema.parse(manifest)),
    onDelete: () => deployments.set(SIGN_IN_NAME, undefined),
  });
  void reflector.start();

  const plan = () => {
    const present = deployments.get(SIGN_IN_NAME)?.spec.replicas;
    if (present === undefined || !leadsWithSettings(reconciler)) return undefined;
    const replicas = offersSignIn(inputs.settings) ? Math.max(present, PODS) : 0;
    if (replicas === present) return undefined;
    const path = pathOf(DEPLOYMENTS, { ...address, subresource: 'scale' });
    return async () => void (await client.patch(path, { spec: { replicas } }));
  };
  reconciler.startJob({ purpose: 'scale the sign-in service', delayMs: 0, plan });

  new Gauge({
    name: 'portico_sign_in_pods',
    help: 'How many pods of the sign-in service are wanted, and how many are ready.',
    labelNames: ['state'],
    registers: [reconciler.metrics.registry],
    collect() {
      this.set({ state: 'wanted' }, offersSignIn(inputs.settings) ? PODS : 0);
      this.set({ state: 'ready' }, deployments.peek(SIGN_IN_NAME)?.status.readyReplicas ?? 0);
    },
  });
}
