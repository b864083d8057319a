import type { Certificate } from '../objects/certificate.ts';
import { type KIngress, parseKIngress } from '../objects/kingress.ts';
import { CHALLENGE_PREFIX } from '../routing/rule.ts';

/** No object's name has a colon, so this cannot be a real KIngress's id. */
export function challengeOwner(certificateId: string): string {
  return certificateId.replace('/', '/certificate:');
}

/** Whoever asks for a Certificate routes its HTTP-01 challenges. Ours enter the table as a KIngress that is not stored. */
export function challengeKIngress({ id, namespace, uid, challenges }: Certificate): KIngress | undefined {
  const rules = challenges.flatMap(({ url, ...backend }) => {
    const address = URL.parse(url);
    return address?.pathname.startsWith(CHALLENGE_PREFIX)
      ? { hosts: [address.hostname], http: { paths: [{ path: address.pathname, splits: [backend] }] } }
      : [];
  });
  if (rules.length === 0) return undefined;
  const metadata = { namespace, name: challengeOwner(id).slice(namespace.length + 1), uid };
  return { ...parseKIngress({ apiVersion: '', kind: '', metadata, spec: { rules } }), origin: 'certificate' };
}
