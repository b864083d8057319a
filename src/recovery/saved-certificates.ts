// When a Secret is renewed with content that cannot be served, its last good certificate is copied to a Secret of ours,
// so that it outlives the processes that remember it. The copy goes when the Secret is mended, deleted or unused.
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { BY_KEY, parseJson } from '../api/manifest.ts';
import { SAVED_CERTIFICATES_NAME } from '../api/names.ts';
import { checkKeyPair, type KeyPair } from '../pki/key-pair.ts';
import type { View } from '../reconciler/view.ts';
import type { Api, JobOptions } from '../status/job.ts';

/** A Secret holds 1 MiB at most. */
const MAX_BYTES = 900 * 1024;
const SAVE_DELAY_MS = 50;

/** What could be served of one Secret. */
export interface GoodContent {
  /** A Secret that is deleted and created again has another uid, and inherits nothing. */
  readonly uid: string;
  readonly pair: KeyPair | undefined;
  readonly authorities: readonly string[];
}

/** Each value of our Secret is this, as JSON. It is stored in users' clusters. */
const entrySchema = z.object({
  secret: z.string(),
  uid: z.string(),
  chain: z.string().optional(),
  key: z.string().optional(),
  authorities: z.array(z.string()),
});

/** The key under which a Secret's copy is kept. A Secret's id would be too long for one. */
export function savedKeyOf(secret: string): string {
  return hash('sha256', secret).slice(0, 32);
}

export function readSavedContent(text: string | undefined): GoodContent | undefined {
  const entry = entrySchema.safeParse(parseJson(text ?? '')).data;
  if (!entry) return undefined;
  const checked = checkKeyPair(entry.chain, entry.key);
  return { uid: entry.uid, pair: 'problem' in checked ? undefined : checked, authorities: entry.authorities };
}

export function savingCertificates(view: View, api: Api): JobOptions {
  const { inputs, secrets } = view;
  const namespace = inputs.installation.systemNamespace;
  const plan = () => {
    if (!view.leading) return undefined;
    const entries = entriesThatFit(secrets.standIns.all(), namespace);
    if (isDeepStrictEqual(entries, new Map(secrets.saved.all()))) return undefined;
    const data = Object.fromEntries([...entries].map(([key, text]) => [key, Buffer.from(text).toString('base64')]));
    const metadata = { namespace, name: SAVED_CERTIFICATES_NAME, resourceVersion: secrets.savedVersion };
    return () => api.save({ apiVersion: 'v1', kind: 'Secret', metadata, data });
  };
  return { purpose: 'save the last good certificates', delayMs: SAVE_DELAY_MS, plan };
}

/**
 * Chooses the copies that fit into one Secret. The operator's come first. The rest are taken from whichever namespace
 * has used the least room, so that one namespace cannot crowd out the others.
 */
function entriesThatFit(standIns: ReadonlyMap<string, GoodContent>, systemNamespace: string): Map<string, string> {
  const usedByNamespace = new Map<string, number>();
  const candidates = [...standIns].sort(BY_KEY).map(([secret, { uid, pair, authorities }]) => {
    const text = JSON.stringify({ secret, uid, chain: pair?.chain, key: pair?.key.reveal(), authorities });
    const [namespace = ''] = secret.split('/');
    const used = (usedByNamespace.get(namespace) ?? 0) + text.length;
    usedByNamespace.set(namespace, used);
    return { secret, text, rank: namespace === systemNamespace ? 0 : used };
  });

  const entries = new Map<string, string>();
  let room = MAX_BYTES;
  for (const { secret, text } of candidates.sort((a, b) => a.rank - b.rank)) {
    if (text.length > room) continue;
    room -= text.length;
    entries.set(savedKeyOf(secret), text);
  }
  return entries;
}
