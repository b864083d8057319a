import { type Match, mergeHeaders, type Rule } from './rule.ts';

/** The requests that both match, if there are any. */
export function intersect(a: Match, b: Match): Match | undefined {
  const path = a.path.startsWith(b.path) ? a.path : b.path.startsWith(a.path) ? b.path : undefined;
  const clash = a.headers.some(([name, value]) => b.headers.some(([other, must]) => other === name && must !== value));
  return path === undefined || clash ? undefined : { path, headers: mergeHeaders(a.headers, b.headers) };
}

/** Drops the rules of one KIngress that an earlier one wholly hides. */
export function withoutHidden(rules: readonly Rule[]): readonly Rule[] {
  if (rules.length < 2) return rules;
  const keptByPath = new Map<string, Rule[]>();
  const pathLengths = new Set<number>();
  const hides = (earlier: Rule, rule: Rule) =>
    earlier.visibility === rule.visibility &&
    earlier.headers.every(([name, value]) => rule.headers.some(([other, must]) => other === name && must === value));

  return rules.filter((rule) => {
    for (const length of pathLengths) {
      if (keptByPath.get(rule.path.slice(0, length))?.some((earlier) => hides(earlier, rule))) return false;
    }
    const siblings = keptByPath.get(rule.path);
    if (siblings) siblings.push(rule);
    else keptByPath.set(rule.path, [rule]);
    pathLengths.add(rule.path.length);
    return true;
  });
}

/** Puts the rules of one host in the order in which they are tried. Each owner's come in its own order. */
export function inPrecedence(rules: readonly Rule[]): readonly Rule[] {
  if (rules.length < 2) return rules;
  return [
    ...interleave(rules.filter(({ visibility }) => visibility === 'ClusterLocal')),
    ...interleave(rules.filter(({ visibility }) => visibility === 'ExternalIP')),
  ];
}

/**
 * The longest path chooses the KIngress, and that KIngress's own order chooses the rule. One sorted list cannot say
 * both, so a rule that precedes a longer one of its owner is repeated, narrowed, in front of it.
 */
function interleave(rules: readonly Rule[]): readonly Rule[] {
  if (rules.every(({ owner }) => owner === rules[0]?.owner)) return rules;

  const position = new Map(rules.map((rule, index) => [rule, index]));
  const conditional = new Set(rules.filter(({ headers }) => headers.length > 0));
  const ordered: Rule[] = [];
  for (const rule of rules.toSorted(bySpecificity)) {
    conditional.delete(rule);
    for (const earlier of conditional) {
      if (earlier.owner !== rule.owner || (position.get(earlier) ?? 0) > (position.get(rule) ?? 0)) continue;
      const both = intersect(earlier, rule);
      if (both) ordered.push({ ...earlier, ...both, fingerprint: `${earlier.fingerprint}+${rule.fingerprint}` });
    }
    ordered.push(rule);
  }
  return ordered;
}

function bySpecificity(a: Rule, b: Rule): number {
  return (
    b.path.length - a.path.length ||
    b.headers.length - a.headers.length ||
    (a.owner < b.owner ? -1 : a.owner > b.owner ? 1 : 0)
  );
}
