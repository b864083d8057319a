import type { IncomingMessage, ServerResponse } from 'node:http';
import { z } from 'zod';
import { configMapData, manifestSchema } from '../api/manifest.ts';
import { SETTINGS_NAME } from '../api/names.ts';
import { parseRoute } from '../api/serving.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';
import type { View } from '../reconciler/view.ts';
import { parseSettings } from '../settings/settings.ts';
import { publish } from '../status/published-urls.ts';

/** An object and its predecessor, each at the API server's own limit. */
const MAX_REVIEW_BYTES = 7 * 1024 * 1024;

const reviewSchema = z.object({ request: z.object({ uid: z.string(), object: manifestSchema }) });

type Request = z.infer<typeof reviewSchema>['request'];

function showMounts({ object }: Request, { table, inputs }: View): object {
  const route = parseRoute(object);
  const status = publish(route, table, inputs);
  const patch = (['url', 'traffic', 'annotations'] as const).flatMap((field) => {
    const value = status[field];
    if (JSON.stringify(value) === JSON.stringify(route.status[field])) return [];
    return { op: value === undefined ? 'remove' : 'add', path: `/status/${field}`, value };
  });
  if (patch.length === 0) return { allowed: true };
  return { allowed: true, patchType: 'JSONPatch', patch: Buffer.from(JSON.stringify(patch)).toString('base64') };
}

function checkSettings({ object }: Request): object {
  if (object.metadata.name !== SETTINGS_NAME) return { allowed: true };
  const { errors, warnings } = parseSettings(configMapData(object));
  return {
    allowed: errors.length === 0,
    warnings: warnings.map((warning) => warning.replace(/\s+/g, ' ')),
    ...(errors.length > 0 && { status: { code: 422, reason: 'Invalid', message: errors.join('\n') } }),
  };
}

/** Both webhooks have the failure policy Ignore, so any error here lets the write through unchanged. */
export async function admit(request: IncomingMessage, response: ServerResponse, reconciler: Reconciler): Promise<void> {
  const path = request.url?.split('?', 1)[0];
  const review = path === '/routes' ? showMounts : path === '/settings' ? checkSettings : undefined;
  if (!review || request.method !== 'POST') return void response.writeHead(404).end();
  try {
    const chunks: Buffer[] = [];
    let bytes = 0;
    for await (const chunk of request) {
      bytes += chunk.length;
      if (bytes > MAX_REVIEW_BYTES) return void response.writeHead(413).end();
      chunks.push(chunk);
    }
    const asked = reviewSchema.parse(JSON.parse(Buffer.concat(chunks).toString())).request;
    const answer = { uid: asked.uid, ...review(asked, await reconciler.view()) };
    response.writeHead(200, { 'content-type': 'application/json' });
    response.end(JSON.stringify({ apiVersion: 'admission.k8s.io/v1', kind: 'AdmissionReview', response: answer }));
  } catch {
    response.writeHead(400).end('not an AdmissionReview');
  }
}
