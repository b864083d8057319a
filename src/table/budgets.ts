// A limit for each object would not stop a tenant from writing many. So the large owners of a namespace share a budget
// for what they build. They draw on it in an order that every replica agrees on, and one that does not fit is refused.
import { byText } from '../api/manifest.ts';
import type { Problem } from '../api/problem.ts';
import type { Owner, Plan } from '../model/claim.ts';
import { builtSize } from '../sources/limits.ts';

/** Each owner has this much for free. That is several times what an ordinary Service builds. */
const ALLOWANCE_BYTES = 32 * 1024;
const NAMESPACE_BYTES = 16 * 1024 * 1024;

interface Spender {
  readonly owner: Owner;
  readonly bytes: number;
  /** How many times its rules have been copied from others. */
  readonly depth: number;
  fits: boolean;
}

export function isWithinAllowance({ claims }: Plan): boolean {
  return builtSize(claims) <= ALLOWANCE_BYTES;
}

export class Budgets {
  readonly #planAgain: (id: string) => void;
  /** The owners that build more than their allowance, by namespace and id. */
  readonly #spenders = new Map<string, Map<string, Spender>>();

  constructor(planAgain: (id: string) => void) {
    this.#planAgain = planAgain;
  }

  /** Notes what an owner wants to build. Returns the problem if that does not fit. */
  spend(owner: Owner, { claims }: Plan): Problem | undefined {
    const bytes = builtSize(claims) - ALLOWANCE_BYTES;
    if (bytes <= 0) return void this.release(owner.id);
    const copied = (kind: 'dispatched' | 'delegated') => claims.some(({ rules }) => rules.some((rule) => rule[kind]));
    const spender = { owner, bytes, depth: copied('delegated') ? 2 : Number(copied('dispatched')), fits: false };
    const spenders = this.#spenders.get(owner.namespace) ?? new Map<string, Spender>();
    this.#spenders.set(owner.namespace, spenders.set(owner.id, spender));
    this.#divide(spenders, spender);
    return spender.fits ? undefined : overBudget(owner, bytes);
  }

  release(id: string): void {
    const [namespace = ''] = id.split('/', 1);
    const spenders = this.#spenders.get(namespace);
    if (!spenders?.delete(id)) return;
    if (spenders.size === 0) this.#spenders.delete(namespace);
    this.#divide(spenders);
  }

  /** `planning` is being planned just now. Any other whose lot changes is planned again. */
  #divide(spenders: ReadonlyMap<string, Spender>, planning?: Spender): void {
    let left = NAMESPACE_BYTES;
    for (const spender of [...spenders.values()].sort(byTurn)) {
      const fits = spender.bytes <= left;
      if (fits) left -= spender.bytes;
      if (fits !== spender.fits && spender !== planning) this.#planAgain(spender.owner.id);
      spender.fits = fits;
    }
  }
}

const BY_AGE = byText(({ owner }: Spender) => `${owner.createdAt} ${owner.id}`);

/** An original goes before its copies, which shrink if it is refused, and would then make room for it again. */
function byTurn(a: Spender, b: Spender): number {
  return a.depth - b.depth || BY_AGE(a, b);
}

function overBudget({ namespace }: Owner, bytes: number): Problem {
  return {
    reason: 'LimitExceeded',
    field: 'spec.rules',
    detail: `with the ${bytes} bytes that these rules build, the namespace "${namespace}" would have more than the limit of ${NAMESPACE_BYTES} bytes of large routes`,
    fix: 'use fewer rules, tags or headers, or a smaller policy, here or in other objects of the namespace',
  };
}
