// Authentication in words: what a policy requires, what it makes of one request, and why it cannot be enforced.
import type { Inputs } from '../../inputs/inputs.ts';
import type { PolicySpec } from '../../settings/policy.ts';
import type { Settings } from '../../settings/settings.ts';
import type { Arrival, Check, Explaining, Obstacle } from '../policy-field.ts';
import { sharedAudiencesOf } from './admission.ts';
import { type AllowEntry, type Authentication, isPublicPath } from './schema.ts';

export function explainAuthentication(authentication: Authentication, { policy, settings, list }: Explaining) {
  const { admission } = policy;
  if (!admission) return undefined;
  const { provider, allow, publicPaths } = authentication;
  const signsIn = settings['identity-providers'].some(({ name, clientSecret }) => name === provider && clientSecret);
  const token = `a bearer token of "${provider}" for the audience ${list(admission.audiences)}`;
  const describeAllow = (entries: readonly AllowEntry[], origin?: string) => {
    const admitted = entries.map((entry) => describeEntry(entry, admission.trustEmail, list)).join(' or ');
    return admitted && `with ${admitted}${origin ? ` (by ${origin})` : ''}`;
  };
  const allows = [
    describeAllow(admission.providerAllow, 'the provider'),
    ...admission.enforcedAllows.map((enforced) => describeAllow(enforced.allow, enforced.origin)),
    describeAllow(allow),
  ];
  const requirement = [
    signsIn ? `${token}, or a sign-in there` : token,
    allows.filter(Boolean).join(' and '),
    publicPaths.length > 0 ? `except on ${list(publicPaths)}` : '',
  ];
  const shared = sharedAudiencesOf(provider, settings);
  const received = admission.ownAudiences.filter((audience) => !shared.includes(audience));
  const receipt = received.length > 0 ? `receives only tokens for ${list(received)}` : 'does not receive the token';
  return `${requirement.filter(Boolean).join(', ')}; the application ${receipt}`;
}

function describeEntry(entry: AllowEntry, trustEmail: boolean, list: Explaining['list']): string {
  const email = trustEmail ? 'email' : 'a verified email';
  if ('all' in entry) return `(${entry.all.map((each) => describeEntry(each, trustEmail, list)).join(' and ')})`;
  if ('emailDomain' in entry) return `${email} at ${entry.emailDomain}`;
  if ('anyone' in entry) return 'any account';
  return `${entry.claim === 'email' ? email : entry.claim} in [${list(entry.values)}]`;
}

export function checkCredentials(
  authentication: Authentication,
  origin: string,
  arrival: Arrival,
  settings: Settings,
): Check {
  const { listener, headers, path } = arrival;
  if (isPublicPath(authentication, path)) return { reason: `${origin} demands no login on this public path` };
  if (/^bearer /i.test(headers.authorization ?? '')) return { condition: 'the token is valid and admitted' };

  const provider = settings['identity-providers'].find(({ name }) => name === authentication.provider);
  const signsIn = provider?.clientSecret !== undefined && listener !== 'local';
  if (signsIn && headers.cookie) return { condition: 'the cookies hold a session that is admitted' };
  const browsers = signsIn ? '; a browser that navigates is sent to sign in' : '';
  return {
    refusal: { status: 401, summary: `401 from the gateway: no token${browsers}` },
    reason: `${origin} demands a token of "${authentication.provider}"; send it as "Authorization: Bearer TOKEN"`,
  };
}

export function obstacleToAuthentication(
  { provider: name, audiences, allow }: Authentication,
  inputs: Inputs,
  enforced: readonly PolicySpec[],
): Obstacle | undefined {
  const at = (field: string, detail: string, fix: string): Obstacle => {
    return { reason: 'InvalidPolicy', field: `authentication.${field}`, detail, fix };
  };
  const providers = inputs.settings['identity-providers'];
  const provider = providers.find((each) => each.name === name);
  const named = `identity provider "${name}"`;
  if (!provider) {
    const choice = providers.length > 0 ? `name one of ${providers.map((each) => each.name).join(', ')}, or ` : '';
    return at('provider', `there is no ${named}`, `${choice}have the operator add it to identity-providers`);
  }
  if (audiences.length === 0 && !provider.clientId) {
    return at('audiences', `the ${named} has no client-id to stand in for them`, "list the tokens' audiences");
  }
  const ofOperator = enforced.flatMap(({ authentication }) =>
    authentication?.provider === name ? authentication.allow : [],
  );
  if (allow.length + provider.allow.length + ofOperator.length === 0) {
    const fix = 'write an allow here or in the provider, such as [{emailDomain: example.com}] or [{anyone: true}]';
    return at('allow', `nothing says who is admitted, and strangers may get a token of the ${named} too`, fix);
  }
  const { discovery, problem } = inputs.providerRecord(provider) ?? {};
  if (discovery) return undefined;
  const detail = `the keys of the ${named} are not known yet, as ${problem || 'it is being asked'}`;
  return at('provider', detail, problem ? 'have the operator mend that' : 'wait a moment');
}
