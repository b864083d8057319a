import { allOf } from '../model/policy.ts';
import { CALLBACK_PATH } from '../model/provider.ts';
import { ANY_HOST, isPublic } from '../model/rules.ts';
import type { View } from '../reconciler/view.ts';
import type { ProviderReport } from './reports.ts';

/** This stands for the hosts that no policy has named yet. */
const SOME_HOST = 'HOST';

export function providerReports(view: View): ProviderReport[] {
  return view.inputs.settings['identity-providers'].map((provider) => {
    const { name, issuer, clientSecret } = provider;
    const { discovery, problem } = view.inputs.providerRecord(provider) ?? {};
    const redirectUris = clientSecret
      ? signInHosts(name, view).map((host) => `https://${host}${CALLBACK_PATH}`)
      : undefined;
    return { name, issuer, keys: discovery?.keys.length ?? 0, failing: problem !== undefined, redirectUris };
  });
}

/** The shared hosts come first, as any of their mounts may come to name the provider. */
function signInHosts(name: string, { inputs, table }: View): string[] {
  const shared = inputs.settings['shared-hosts'].map(({ host }) => host);
  const others = [...table.hosts().values()].filter((host) =>
    [...host.sections()]
      .flatMap(({ rules }) => rules.filter(isPublic))
      .some((rule) => allOf(rule, 'authentication').some(({ provider }) => provider === name)),
  );
  const hosts = new Set([...shared, ...others.map((host) => (host.name === ANY_HOST ? SOME_HOST : host.name)).sort()]);
  return hosts.size > 0 ? [...hosts] : [SOME_HOST];
}
