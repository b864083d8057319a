import type { Logger } from 'pino';
import type { KubeClient } from '../kube/client.ts';
import type { ReflectorOptions } from '../kube/reflector.ts';
import type { Reconciler } from '../reconciler/reconciler.ts';

/** What the parts of the controller share. */
export interface Context {
  readonly client: KubeClient;
  readonly reconciler: Reconciler;
  readonly log: Logger;
  /** Resolves once the first list is complete. */
  watch(options: Omit<ReflectorOptions, 'client' | 'log'>): Promise<void>;
}
