// The only filter of authentication that admits. Envoy's filters before it merely note the claims of the tokens that
// they could verify. So if one of them is missing or has no keys, the request is refused.

import { METADATA } from '../../envoy/headers.ts';
import { HELPERS, luaModule } from '../../envoy/lua/builder.ts';
import type { Settings } from '../../settings/settings.ts';
import { type Admission, sharedAudiencesOf } from './admission.ts';
import { DEMANDS, demandsText } from './demands.ts';
import {
  authenticationFilter,
  COOKIE_MARK,
  COOKIES_HEADER,
  ID_TOKEN_HEADER,
  NO_REDIRECT_HEADER,
  NOTES,
  runScript,
  STAGE_HEADER,
  STAGES,
  WAIVED_HEADER,
} from './notes.ts';
import type { Authentication } from './schema.ts';
import { WITHHELD } from './token-guard.ts';

export const VERDICT = 'portico.verdict';

const CONSTANTS = {
  COOKIE_MARK,
  COOKIES_HEADER,
  ID_TOKEN_HEADER,
  METADATA,
  NO_REDIRECT_HEADER,
  STAGE_COUNT: STAGES.length,
  STAGE_HEADER,
  WAIVED_HEADER,
  WITHHELD,
};
const CLAIMS = luaModule(new URL('claims.lua', import.meta.url));
const SCRIPT = luaModule(new URL('verdict.lua', import.meta.url), CONSTANTS, [CLAIMS, DEMANDS, HELPERS, NOTES]);

export function verdictFilter(settings: Settings) {
  const setOf = (audiences: string[]) => Object.fromEntries(audiences.map((audience) => [audience, true]));
  const SHARED_AUDIENCES = Object.fromEntries(
    settings['identity-providers'].map(({ name }) => [name, setOf(sharedAudiencesOf(name, settings))]),
  );
  return authenticationFilter(VERDICT, { ...SCRIPT, constants: { ...CONSTANTS, SHARED_AUDIENCES } });
}

/**
 * `demands` says who is admitted. `handling` says, in the same order, whether an address has to be verified, and the
 * audiences of the tokens that the application may receive.
 */
export function verdictSettings(policies: readonly { authentication: Authentication; admission: Admission }[]) {
  const demands = policies.map(({ authentication: { provider, allow }, admission }) => ({
    provider,
    audiences: admission.audiences,
    allows: [admission.providerAllow, ...admission.enforcedAllows.map((each) => each.allow), allow],
  }));
  const handling = policies.map(({ authentication: { provider }, admission }) => ({
    provider,
    audiences: admission.ownAudiences,
    needsVerifiedEmail: !admission.trustEmail,
  }));
  return runScript({ demands: demandsText(demands), handling: demandsText(handling) });
}
