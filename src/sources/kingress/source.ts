import { isDeepStrictEqual } from 'node:util';
import {
  annotationsOf,
  ingressClassOf,
  isTenant,
  type KIngress,
  parseKIngress,
  SERVICE_LABEL,
} from '../../api/kingress.ts';
import type { Manifest } from '../../api/manifest.ts';
import {
  DISABLE_HTTP2_ANNOTATION,
  EARLIER_ANNOTATION,
  HELD_ANNOTATION,
  INGRESS_CLASS,
  MOUNT_ANNOTATION,
  PREFIX_ANNOTATION,
  REWRITE_ANNOTATION,
  STRAYS_ANNOTATION,
} from '../../api/names.ts';
import { type Problem, quote } from '../../api/problem.ts';
import { servingKey } from '../../api/serving.ts';
import { isCurrent, isReady, type KIngressStatus, kingressStatus, type Observed, observe } from '../../api/status.ts';
import { nearest } from '../../config/refusal.ts';
import { parseBoolean } from '../../config/scalars.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import {
  type Claim,
  type Objection,
  type Owner,
  type Plan,
  type RulesOf,
  type Source,
  versionOfClaims,
} from '../../model/claim.ts';
import { Collection, Index } from '../../model/collection.ts';
import { keyDigest, mountKey } from '../../model/keys.ts';
import type { RouteFinder } from '../knative-routes.ts';
import { exceededLimit } from '../limits.ts';
import { EarlierGenerations } from './generations.ts';
import type { Generation } from './history.ts';
import { type Planning, planKIngress } from './plan.ts';
import { applicationBackendsOf } from './policy-choice.ts';

export interface ObservedKIngress extends Observed<KIngressStatus> {
  readonly kingress: KIngress;
  /** net-istio serves the KIngresses that name no class. */
  readonly ingressClass: string | undefined;
  readonly finalizers: readonly string[] | undefined;
  readonly deleting: boolean;
}

export type OtherIngress = Pick<ObservedKIngress, 'kingress' | 'ingressClass'>;

/** All KIngresses, of any class. Those of our class, and of the class that we shadow, ask for routes. */
export class KIngressSource implements Source {
  readonly owners = new Collection<Owner>();
  readonly observed = new Collection<ObservedKIngress>();
  readonly mistakes = new Collection<readonly Problem[]>();
  readonly routes: RouteFinder;
  /** The KIngresses that another plugin serves, whether or not we shadow it. */
  readonly others = new Collection<OtherIngress>();
  readonly #inputs: Inputs;
  /** The KIngresses that ask for routes. They are kept apart from their statuses, so that a status replans nothing. */
  readonly #served = new Collection<KIngress>();
  readonly #generations: EarlierGenerations;
  /** What the plans of KIngresses still need of their earlier generations. */
  readonly #needed = new Collection<readonly Generation[]>();
  /** The KIngresses whose present generation a gateway has rejected. */
  readonly #rejected = new Set<string>();
  #shadowedClass: string | undefined;

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
    this.#generations = new EarlierGenerations(inputs.clock);
    const byBackend = new Index(this.#served, (kingress) =>
      kingress.origin === 'route' ? [...applicationBackendsOf(kingress)] : [],
    );
    this.routes = {
      byBackend: (service) => byBackend.get(service),
      byId: (id) => [this.#served.get(id)].find((kingress) => kingress?.origin === 'route'),
    };
  }

  /** Only a KIngress of our own class may be written to. */
  ours(id: string): ObservedKIngress | undefined {
    const observed = this.observed.get(id);
    return observed?.ingressClass === INGRESS_CLASS ? observed : undefined;
  }

  neededGenerations(id: string): readonly Generation[] {
    return this.#needed.get(id) ?? [];
  }

  /** Parses a KIngress, which is gone if there is no manifest. Returns the function that stores it. */
  take(id: string, manifest: Manifest | undefined): () => void {
    const observed = manifest && observeKIngress(manifest, this.observed.peek(id));
    return () => this.#store(id, observed);
  }

  /** Follows a change of `shadow-ingress-class`. */
  followSettings(): void {
    const shadowed = this.#inputs.settings['shadow-ingress-class'];
    if (shadowed === this.#shadowedClass) return;
    this.#shadowedClass = shadowed;
    for (const id of this.observed.all().keys()) this.#admit(id);
  }

  plan(owner: Owner, rulesOf: RulesOf, objection?: Objection): Plan {
    const { id } = owner;
    const planning = this.#planning(owner, rulesOf);
    const given = this.#generations.of(id, objection !== undefined);
    const { earlier, ...plan } = planKIngress(planning, given, objection);
    this.#generations.keep(id, given, earlier);
    this.#needed.set(id, earlier.length > 0 ? earlier : undefined);
    if (objection) this.#rejected.add(id);
    else this.#rejected.delete(id);
    return { ...plan, claims: plan.claims.map((claim) => withStanding(claim, () => this.ours(id), this.#inputs)) };
  }

  settled(): void {
    this.#generations.commit();
  }

  versionOf(owner: Owner, rulesOf: RulesOf): string {
    const planning = this.#planning(owner, rulesOf);
    const { uid, generation } = planning.kingress;
    return versionOfClaims(`${uid} ${generation}`, planKIngress(planning, []).claims);
  }

  #planning(owner: Owner, rulesOf: RulesOf): Planning {
    const kingress = this.#served.get(owner.id);
    if (!kingress) throw new Error(`KIngress "${owner.id}" is not served`);
    return { kingress, owner, inputs: this.#inputs, routes: this.routes, rulesOf };
  }

  #store(id: string, observed: ObservedKIngress | undefined): void {
    const { installation, heldKeys } = this.#inputs;
    const recordBefore = this.ours(id)?.status.annotations?.[EARLIER_ANNOTATION];
    this.observed.set(id, observed);
    this.#admit(id);
    heldKeys.set(id, observed?.status.annotations?.[HELD_ANNOTATION] || undefined);

    // Only the record on a KIngress of our class is read. One that has gone back to the shadowed class still has our
    // annotation, but nobody updates it.
    const ours = this.ours(id);
    const record = ours?.status.annotations?.[EARLIER_ANNOTATION];
    if (ours && isReady(ours, installation)) {
      this.#generations.forget(id);
    } else if (record !== recordBefore) {
      this.#generations.setRecord(id, record, ours !== undefined && isCurrent(ours, installation));
    }
  }

  /**
   * Adds a KIngress to the owners or removes it, according to its class. A replaced spec becomes an earlier generation.
   */
  #admit(id: string): void {
    const observed = this.observed.peek(id);
    const isOurs = observed?.ingressClass === INGRESS_CLASS;
    const isShadowed = observed?.ingressClass !== undefined && observed.ingressClass === this.#shadowedClass;
    const kingress = observed && !observed.deleting && (isOurs || isShadowed) ? observed.kingress : undefined;
    const previous = this.#served.peek(id);
    const other = observed && { kingress: observed.kingress, ingressClass: observed.ingressClass };
    this.others.set(id, isOurs || observed?.deleting ? undefined : other);

    if (!kingress || previous?.uid !== kingress.uid) {
      this.#generations.forget(id);
      this.#needed.set(id, undefined);
      this.#rejected.delete(id);
    } else if (previous.hash !== kingress.hash || previous.malformed.length !== kingress.malformed.length) {
      const usable = previous.malformed.length === 0 && !exceededLimit(previous.spec) && !this.#rejected.delete(id);
      this.#generations.succeed(previous, usable);
    }
    this.#served.set(id, kingress);
    this.owners.set(id, kingress && ownerOf(kingress, isOurs));
    if (kingress === previous) return;
    const mistakes = kingress ? annotationMistakes(kingress) : [];
    this.mistakes.set(id, mistakes.length > 0 ? mistakes : undefined);
  }
}

/** Most updates change only the status, so the spec is parsed again only if it can differ. */
function observeKIngress(manifest: Manifest, known: ObservedKIngress | undefined): ObservedKIngress {
  const { metadata } = manifest;
  const observed = observe(manifest, kingressStatus.parse(manifest.status), known);
  const unchanged =
    known?.subject.uid === observed.subject.uid &&
    known?.generation === observed.generation &&
    isDeepStrictEqual(known.kingress.labels, metadata.labels ?? {}) &&
    isDeepStrictEqual(known.kingress.annotations, annotationsOf(manifest));
  return {
    ...observed,
    kingress: unchanged ? known.kingress : parseKIngress(manifest),
    ingressClass: ingressClassOf(manifest),
    finalizers: metadata.finalizers ?? undefined,
    deleting: Boolean(metadata.deletionTimestamp),
  };
}

function ownerOf(kingress: KIngress, isOurs: boolean): Owner {
  const { id, namespace, name, createdAt } = kingress;
  const trust = isTenant(kingress) ? 'tenant' : 'administrator';
  return { kind: 'KIngress', id, namespace, name, createdAt, trust, recordsKeys: isOurs };
}

const KNOWN = [PREFIX_ANNOTATION, REWRITE_ANNOTATION, MOUNT_ANNOTATION, STRAYS_ANNOTATION, DISABLE_HTTP2_ANNOTATION];
/** This also matches a key with a mistyped domain, such as portico.knative.io. */
const OURS = /^\s*portico[./]/i;
const MISTAKES_SHOWN = 3;

/** Annotations that are plainly meant for net-portico, and have no effect. */
function annotationMistakes({ annotations, labels }: KIngress): Problem[] {
  const mistakes = Object.keys(annotations)
    .filter((key) => OURS.test(key) && !KNOWN.includes(key))
    .slice(0, MISTAKES_SHOWN)
    .map((key) => ({
      detail: `the annotation ${quote(key)} is ignored`,
      fix: `the nearest is ${nearest(key, KNOWN)}`,
    }));
  for (const key of KNOWN.filter((each) => each in labels)) {
    mistakes.push({ detail: `the label "${key}" is ignored`, fix: 'make it an annotation' });
  }
  const http2 = annotations[DISABLE_HTTP2_ANNOTATION]?.trim();
  if (http2 && parseBoolean(http2) === undefined) {
    const detail = `${quote(http2)} in the annotation "${DISABLE_HTTP2_ANNOTATION}" is ignored`;
    mistakes.push({ detail, fix: 'write "true" or "false"' });
  }
  return mistakes.map((mistake) => ({ reason: 'IgnoredAnnotation', ...mistake }));
}

// Under a shared host's `precedence`, a mount changes hands while both Services exist. So the table has to know which of
// them can serve it. Every replica learns that from the same objects.

/** `observe` is called only for a claim with a precedence, so that no other plan depends on a status. */
function withStanding(claim: Claim, observe: () => ObservedKIngress | undefined, inputs: Inputs): Claim {
  const { host, mount, owner } = claim;
  const observed = mount?.precedence === undefined ? undefined : observe();
  if (!mount || !observed) return claim;
  // A holder keeps its standing through a rollout or a fault, or else its requests would go around it in silence.
  const isRecorded = inputs.heldKeys.get(owner.id)?.includes(keyDigest(mountKey(host, mount.prefix)));
  const isUnproven = !isRecorded && !isReady(observed, inputs.installation);
  // The revisions of a deleted Service go as soon as its KIngress does, or sooner.
  const kind = observed.kingress.labels[SERVICE_LABEL] ? 'Service' : 'Route';
  const isLeaving = inputs.servingObjects.get(servingKey(kind, owner.id))?.isDeleting ?? true;
  return { ...claim, mount: { ...mount, isUnproven, isLeaving } };
}
