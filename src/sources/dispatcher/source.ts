import { type Dispatcher, parseDispatcher } from '../../api/dispatcher.ts';
import type { Manifest } from '../../api/manifest.ts';
import { type DispatcherStatus, dispatcherStatus, type Observed, observe } from '../../api/status.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import {
  type Objection,
  type Owner,
  type Plan,
  type RulesOf,
  type Source,
  versionOfClaims,
} from '../../model/claim.ts';
import { Collection } from '../../model/collection.ts';
import type { RouteFinder } from '../knative-routes.ts';
import { type Planning, planDispatcher } from './plan.ts';

export interface ObservedDispatcher extends Observed<DispatcherStatus> {
  readonly dispatcher: Dispatcher;
}

/** No object's name has a colon, so this id cannot be mistaken for a KIngress's. Route names contain it. */
export function dispatcherOwnerId(id: string): string {
  return id.replace('/', '/dispatcher:');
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

  /** Parses a Dispatcher, which is gone if there is no manifest. Returns the function that stores it. */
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
  plan(owner: Owner, rulesOf: RulesOf, objection?: Objection): Plan {
    if (objection && objection.count > 1) return { claims: [], problems: [objection.problem] };
    return planDispatcher(this.#planning(owner, rulesOf), objection?.problem);
  }

  versionOf(owner: Owner, rulesOf: RulesOf): string {
    const planning = this.#planning(owner, rulesOf);
    const { uid, generation } = planning.dispatcher;
    return versionOfClaims(`${uid} ${generation}`, planDispatcher(planning).claims);
  }

  #planning(owner: Owner, rulesOf: RulesOf): Planning {
    const dispatcher = this.#dispatchers.get(owner.id);
    if (!dispatcher) throw new Error(`"${owner.id}" is not known`);
    return { dispatcher, owner, inputs: this.#inputs, routes: this.#routes, rulesOf };
  }

  #observe(id: string, manifest: Manifest): ObservedDispatcher {
    const status = dispatcherStatus.parse(manifest.status);
    return { ...observe(manifest, status, this.observed.peek(id)), dispatcher: parseDispatcher(manifest) };
  }
}

function ownerOf(id: string, { namespace, name, createdAt }: Dispatcher): Owner {
  return { kind: 'Dispatcher', id, namespace, name, createdAt, trust: 'tenant', recordsKeys: false };
}
