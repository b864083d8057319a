import type { KIngressStatus } from '../objects/kingress-status.ts';
import type { Manifest } from '../objects/manifest.ts';
import type { Observed } from './kingress-store.ts';
import type { Subject } from './notices.ts';

/**
 * What the reconciler asks of an API server, or of the folder that stands in for one. A write applies only to the
 * version that was observed; if the object has moved on it does nothing, and the watch will bring the newer one.
 */
export interface Api {
  fetchSecret(id: string): Promise<Manifest | undefined>;
  writeStatus(observed: Observed, status: KIngressStatus): Promise<void>;
  writeFinalizers(observed: Observed, finalizers: readonly string[]): Promise<void>;
  event(subject: Subject, type: 'Normal' | 'Warning', reason: string, message: string): void;
}
