// What the browser, the gateway and the sign-in service agree on. The gateway's scripts get all of these as constants.

/** The gateway hands these two paths to the service, on every host where a browser can sign in. */
export const CALLBACK_PATH = '/.portico/callback';
export const LOGOUT_PATH = '/.portico/logout';

/**
 * A browser keeps a cookie whose name begins like this to one host, and one that knows the prefix `__Host-Http-` lets
 * no script write it. A session has three, whose names go on with the provider's name and one of the words below.
 */
export const COOKIE_MARK = '__Host-Http-portico.';
/** The session's id. Only a sign-in sets it, so no answer that arrives after a sign-out can bring the session back. */
export const ID_COOKIE = '.sid';
/** The session's claims, as a JWT that the service signs and the gateway verifies. */
export const CLAIMS_COOKIE = '.claims';
/** The provider's refresh token, which only the service can decrypt. */
export const REFRESH_COOKIE = '.refresh';
/** A value that is too long for one cookie is split. This and a number, from 1, follow the name of each part. */
export const PART = '.part';

// The gateway calls the service with POST. The path is one of these, and the cookies are the browser's.

/**
 * Asks for the claims of a session, which is renewed if that is due. The body has a line for each claim that the route
 * reads. The answer is 200 with the claims, or a refusal for the browser.
 */
export const SESSION_CALL = '/session';
export const CALLBACK_CALL = '/callback';
export const SIGN_OUT_CALL = '/sign-out';
/** Only the service's own pods make this call, as service/peers.ts describes. */
export const RENEWALS_CALL = '/renewals';

/** The address that the browser asked for. */
export const URL_HEADER = 'x-portico-url';
export const PROVIDER_HEADER = 'x-portico-provider';
/** The gateways send all calls that have one value here to one pod, so that a session is renewed only once. */
export const SESSION_HEADER = 'x-portico-session';
/** A request with this header is a navigation, and so can be redirected. */
export const NAVIGATION_HEADER = 'x-portico-navigation';
/** A request with this header has matched a rule without hosts, so its host may be any stranger's. */
export const ANY_HOST_HEADER = 'x-portico-any-host';
/** In an answer, the reason of a refusal, for the gateway's log. */
export const REFUSAL_HEADER = 'x-portico-refusal';
