// OAuth clients find the metadata of https://HOST/PREFIX by putting a well-known path in front of the prefix (RFC 8414
// and RFC 9728). That lies outside the mount, so the gateway serves it from the mount.

export const PROTECTED_RESOURCE = '/.well-known/oauth-protected-resource';
export const AUTHORIZATION_SERVER = '/.well-known/oauth-authorization-server';
export const OPENID_CONFIGURATION = '/.well-known/openid-configuration';
export const WELL_KNOWN_DOCUMENTS = [PROTECTED_RESOURCE, AUTHORIZATION_SERVER, OPENID_CONFIGURATION];

/** The well-known path that a path begins with, if more follows it. */
export function insertedDocument(path: string): string | undefined {
  return WELL_KNOWN_DOCUMENTS.find((document) => path.startsWith(`${document}/`));
}

/** Where below its mount an application has a document. `rest` is what follows the prefix in the client's path. */
export function documentPath(document: string, prefix: string, rest: string): string {
  // A resource's metadata is named for the resource's whole public path, which the application has been told.
  if (document === PROTECTED_RESOURCE) return document + prefix + rest;
  const issuerPath = rest.replace(/\/$/, '');
  return document === AUTHORIZATION_SERVER ? document + issuerPath : issuerPath + document;
}
