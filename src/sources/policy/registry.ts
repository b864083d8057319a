import { Collection, Index } from '../../inputs/collection.ts';
import type { Inputs } from '../../inputs/inputs.ts';
import type { Policy } from '../../model/policy.ts';
import type { Manifest } from '../../objects/manifest.ts';
import { PORTICO_API } from '../../objects/names.ts';
import { type PolicyStatus, parsePolicyStatus } from '../../objects/policy-status.ts';
import { parseServicePolicy } from '../../settings/policy/service-policy.ts';
import type { Versioned } from '../../status/api.ts';
import type { Entry, TableView } from '../../table/table.ts';
import { originOfPolicy } from '../policies.ts';

/** A ServicePolicy as it was last seen. Its spec is in the inputs, so that writing its status recomputes no route. */
export interface ObservedPolicy {
  /** This is `namespace/name`. */
  readonly id: string;
  readonly subject: Versioned;
  readonly generation: number;
  readonly status: PolicyStatus;
}

/** An owner that has a ServicePolicy on some of its rules. A rollout leaves this as it is. */
export interface PolicyUse {
  readonly owner: string;
  /** An owner that is deleted and created again has other routes to prove. */
  readonly createdAt: string;
  readonly policy: Policy;
  readonly services: readonly string[];
}

/** The ServicePolicies, and the owners whose rules have each of them. */
export class PolicyRegistry {
  /** The keys are `namespace/policy:name`. No object's name has a colon, so no other status has such an id. */
  readonly observed = new Collection<ObservedPolicy>();
  readonly #usesByOwner = new Collection<readonly PolicyUse[]>();
  readonly #byOrigin = new Index(this.#usesByOwner, (uses) => uses.map(({ policy }) => policy.origin));
  readonly #inputs: Inputs;

  constructor(inputs: Inputs) {
    this.#inputs = inputs;
  }

  /** Parses a ServicePolicy, which is gone if there is no manifest. Returns the function that files it. */
  take(id: string, manifest: Manifest | undefined): () => void {
    const policy = manifest && parseServicePolicy(manifest);
    const observed = manifest && observe(id, manifest);
    return () => {
      this.#inputs.policies.set(id, policy);
      this.observed.set(id.replace('/', '/policy:'), observed);
    };
  }

  /** Takes note of the policies that these owners now have. */
  follow(owners: Iterable<string>, table: TableView): void {
    for (const id of owners) {
      const entry = table.entries().get(id);
      const uses = entry ? usesIn(entry) : [];
      this.#usesByOwner.set(id, uses.length > 0 ? uses : undefined);
    }
  }

  /** Each use stays the very same object until it changes. They come in no particular order. */
  usesOf(id: string): PolicyUse[] {
    const origin = originOfPolicy(id);
    return this.#byOrigin.get(origin).flatMap((uses) => uses.filter(({ policy }) => policy.origin === origin));
  }
}

function observe(id: string, { metadata, status }: Manifest): ObservedPolicy {
  const { namespace = 'default', name, uid = '', resourceVersion = '', generation = 1 } = metadata;
  const subject = { apiVersion: PORTICO_API, kind: 'ServicePolicy', namespace, name, uid, resourceVersion };
  return { id, subject, generation, status: parsePolicyStatus(status) };
}

function usesIn({ owner, plan }: Entry): PolicyUse[] {
  const byOrigin = new Map<string, { policy: Policy; services: Set<string> }>();
  for (const { rules } of plan.claims) {
    for (const { service } of rules) {
      const policy = service.policies?.find(({ enforced }) => !enforced);
      if (!policy) continue;
      const use = byOrigin.get(policy.origin) ?? { policy, services: new Set() };
      use.services.add(service.name);
      byOrigin.set(policy.origin, use);
    }
  }
  return [...byOrigin.values()].map(({ policy, services }) => ({
    owner: owner.id,
    createdAt: owner.createdAt,
    policy,
    services: [...services],
  }));
}
