import {
  type Dispatcher,
  type DispatcherStatus,
  parseDispatcher,
  parseDispatcherStatus,
} from '../../api/dispatcher.ts';
import type { Manifest } from '../../api/manifest.ts';
import { gatewayRejected } from '../../api/problem.ts';
import { type Condition, readyCondition } from '../../api/status.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Owner, Plan } from '../../model/claim.ts';
import { Collection } from '../../model/collection.ts';
import { type RulesOf, type Source, versionOfClaims } from '../../model/source.ts';
import type { RouteFinder } from '../kingress/backend-owners.ts';
import { type Planning, planDispatcher } from './plan.ts';

/** A Dispatcher as it was last seen. */
export interface ObservedDispatcher {
  readonly dispatcher: Dispatcher;
  readonly resourceVersion: string;
  readonly status: DispatcherStatus;
  /** When this generation was first seen, as a `performance.now()`. */
  readonly seenAt: number;
}

/** No object's name has a colon, so this id cannot be mistaken for a KIngress's. Route names contain it. */
export function dispatcherOwnerId(id: string): string {
  return id.replace('/', '/dispatcher:');
}

/** The Ready condition, if the status is about the present generation. */
export function currentReady({ dispatcher, status }: ObservedDispatcher): Condition | undefined {
  return status.observedGeneration === dispatcher.generation ? readyCondition(status) : undefined;
}

/** The Dispatchers that are not being deleted. Every collection has them by their ids as owners. */
export class DispatcherSource implements Source {
  readonly owners = new Collection<Owner>();
  readonly observed = new Collection<ObservedDispatcher>();
  readonly #dispatchers = new Collection<Dispatcher>();
  readonly #inputs: Inputs;
  readonly #routes: RouteFinder;

  constructor(inputs: Inputs, routes: RouteFinder) {
    this.#inputs = inputs;
    this.#routes = routes;
  }

  /** Parses a Dispatcher, which is gone if there is no manifest. Returns the function that files it. */
  take(objectId: string, manifest: Manifest | undefined): () => void {
    const id = dispatcherOwnerId(objectId);
    const observed = manifest && !manifest.metadata.deletionTimestamp ? this.#observe(id, manifest) : undefined;
    return () => {
      this.observed.set(id, observed);
      this.#dispatchers.set(id, observed?.dispatcher);
      this.owners.set(id, observed && ownerOf(id, observed.dispatcher));
    };
  }

  /** After one rejection by a gateway every path answers 503. After two, nothing is claimed. */
  plan(owner: Owner, rulesOf: RulesOf): Plan {
    const planning = this.#planning(owner, rulesOf);
    const rejection = this.#inputs.rejection(`owner ${owner.id}`);
    if (!rejection || rejection.version !== this.versionOf(owner, rulesOf)) return planDispatcher(planning);
    const problem = gatewayRejected('spec', 'this Dispatcher', rejection.message);
    return rejection.count === 1 ? planDispatcher(planning, problem) : { claims: [], problems: [problem] };
  }

  versionOf(owner: Owner, rulesOf: RulesOf): string {
    const planning = this.#planning(owner, rulesOf);
    const { uid, generation } = planning.dispatcher;
    return versionOfClaims(`${uid} ${generation}`, planDispatcher(planning).claims);
  }

  #planning(owner: Owner, rulesOf: RulesOf): Planning {
    const dispatcher = this.#dispatchers.get(owner.id);
    if (!dispatcher) throw new Error(`"${owner.id}" is not known`);
    return { dispatcher, owner, namespace: owner.namespace, inputs: this.#inputs, routes: this.#routes, rulesOf };
  }

  #observe(id: string, manifest: Manifest): ObservedDispatcher {
    const dispatcher = parseDispatcher(manifest);
    const known = this.observed.peek(id);
    const isKnown = known?.dispatcher.uid === dispatcher.uid && known.dispatcher.generation === dispatcher.generation;
    return {
      dispatcher,
      resourceVersion: manifest.metadata.resourceVersion ?? '',
      status: parseDispatcherStatus(manifest.status),
      seenAt: isKnown ? known.seenAt : performance.now(),
    };
  }
}

function ownerOf(id: string, { namespace, name, createdAt }: Dispatcher): Owner {
  return { kind: 'Dispatcher', id, namespace, name, createdAt, trust: 'tenant', recordsKeys: false };
}
