// The headers in which the filters of authentication tell each other what they found. They are safe to believe, because
// every listener drops a client's own `x-portico-*`.

/** A provider's name follows this. The value is the ID token of a session whose signature holds. */
export const ID_TOKEN_HEADER = 'x-portico-id-token-';
/** The number of a sign-in stage follows this. The value is the provider whose session that stage looks for. */
export const STAGE_HEADER = 'x-portico-sign-in-';
/** A request with this header is never sent to sign in. */
export const NO_REDIRECT_HEADER = 'x-portico-no-redirect';
/** The numbers of the requirements that a public path waives, each in brackets. */
export const WAIVED_HEADER = 'x-portico-waived';
/** The cookies that the client sent, all of them, while Envoy's filter sees only the session's. */
export const COOKIES_HEADER = 'x-portico-cookies';
/** The namespace of the dynamic metadata that holds the Authorization header which the application must not get. */
export const WITHHELD = 'portico.withheld';

/** A request can hold the sessions of this many providers: the operator's, and the tenant's. */
export const STAGE_COUNT = 2;

/**
 * The name of each cookie of a session is this, the provider's name, a dot and a word. A browser keeps such a cookie to
 * one host, and one that knows the prefix `__Host-Http-` lets no script write it.
 */
export const COOKIE_MARK = '__Host-Http-portico.';
