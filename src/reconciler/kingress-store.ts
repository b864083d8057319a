import { isDeepStrictEqual } from 'node:util';
import { annotationsOf, ingressClassOf, type KIngress, parseKIngress } from '../objects/kingress.ts';
import { type KIngressStatus, parseStatus } from '../objects/kingress-status.ts';
import { idOf, type Manifest } from '../objects/manifest.ts';
import { HELD_ANNOTATION, INGRESS_CLASS } from '../objects/names.ts';
import { isReady } from '../readiness/status.ts';
import type { Router } from '../routing/router.ts';
import type { Configuration } from '../routing/world.ts';

/** A KIngress as it was last seen. */
export interface Observed {
  readonly kingress: KIngress;
  readonly ingressClass: string | undefined;
  readonly resourceVersion: string;
  readonly status: KIngressStatus;
  readonly finalizers: readonly string[] | undefined;
  readonly deleting: boolean;
  /** When this generation was first seen, as a `performance.now()`. */
  readonly seenAt: number;
}

/** All KIngresses, of any class. Those of ours, and of the class that we shadow, go on to the router. */
export class KIngressStore {
  readonly #observed = new Map<string, Observed>();
  readonly #router: Router;
  readonly #configuration: Configuration;

  constructor(router: Router, configuration: Configuration) {
    this.#router = router;
    this.#configuration = configuration;
  }

  get all(): ReadonlyMap<string, Observed> {
    return this.#observed;
  }

  /** Only these may be written to. */
  ours(id: string): Observed | undefined {
    const observed = this.#observed.get(id);
    return observed?.ingressClass === INGRESS_CLASS ? observed : undefined;
  }

  put(manifest: Manifest): void {
    const { metadata } = manifest;
    const id = idOf(metadata);
    const known = this.#observed.get(id);
    const sameGeneration =
      known && known.kingress.uid === metadata.uid && known.kingress.generation === metadata.generation;
    const unchanged =
      sameGeneration &&
      isDeepStrictEqual(known.kingress.labels, metadata.labels ?? {}) &&
      isDeepStrictEqual(known.kingress.annotations, annotationsOf(manifest));
    this.#observed.set(id, {
      kingress: unchanged ? known.kingress : parseKIngress(manifest),
      ingressClass: ingressClassOf(manifest),
      resourceVersion: metadata.resourceVersion ?? '',
      status: parseStatus(manifest.status),
      finalizers: metadata.finalizers ?? undefined,
      deleting: Boolean(metadata.deletionTimestamp),
      seenAt: sameGeneration ? known.seenAt : performance.now(),
    });
    this.#route(id);
  }

  delete(id: string): void {
    this.#observed.delete(id);
    this.#route(id);
  }

  /** After a change of `shadow-ingress-class`. */
  reclassify(): void {
    for (const id of this.#observed.keys()) this.#route(id);
  }

  #route(id: string): void {
    const { settings, installation } = this.#configuration;
    const observed = this.#observed.get(id);
    const served =
      observed?.ingressClass && [INGRESS_CLASS, settings['shadow-ingress-class']].includes(observed.ingressClass);
    if (!served || observed.deleting) {
      this.#router.delete(id);
      return;
    }
    const { kingress, status } = observed;
    if (this.#router.entries.get(id)?.kingress !== kingress) this.#router.put(kingress);
    this.#router.observe(id, status.annotations?.[HELD_ANNOTATION] ?? '', isReady(status, kingress, installation));
  }
}
