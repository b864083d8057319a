// All keys of sign-in are derived from the one in the Secret `portico-session-key`. The gateways get only the public
// key and their own password, so nothing that they hold can make a session or read a refresh token.
import { createPrivateKey, hash, hkdfSync } from 'node:crypto';

/** In PKCS #8, an Ed25519 key is these bytes and then its seed. */
const ED25519_HEADER = Buffer.from('302e020100300506032b657004220420', 'hex');

export const SIGNATURE_ALGORITHM = 'EdDSA';

export function deriveKeys(sessionKey: string) {
  const derive = (purpose: string) => Buffer.from(hkdfSync('sha256', sessionKey, '', purpose, 32));
  const key = Buffer.concat([ED25519_HEADER, derive('signing')]);
  return {
    signing: createPrivateKey({ key, format: 'der', type: 'pkcs8' }),
    encryption: derive('encryption'),
    /** The service answers only a caller that sends this. */
    gatewayPassword: derive('gateway').toString('base64url'),
  };
}

/** The `iss` of a provider's sessions. A session is worth nothing once its provider's name means another client. */
export function sessionIssuer(provider: { name: string; issuer: string; clientId: string | undefined }): string {
  return hash('sha256', JSON.stringify([provider.name, provider.issuer, provider.clientId]), 'base64url').slice(0, 16);
}
