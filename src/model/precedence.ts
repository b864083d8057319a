// The order in which the rules of one host are tried. Between owners the longest path wins, and within one owner its
// own order holds. One sorted list cannot say both, so some rules are repeated. For example:
//
//   shop, in its own order:  1. / with the header tier: gold    2. /cart
//   bank:                    3. /pay
//
// Sorted by length, a gold request for /cart would reach rule 2, although shop put rule 1 first. So a copy of rule 1,
// narrowed to /cart, goes in front of rule 2:
//
//   /cart with tier: gold (1, narrowed)    /cart (2)    /pay (3)    / with tier: gold (1)
//
// A gold request for /pay goes to bank, because between owners only the longer path counts.

import { byText, groupBy } from '../api/manifest.ts';
import { coversPath, intersect, isPublic, type Match, overlap, type Rule } from './rule.ts';

/** The number of copies could grow with the square of an owner's rules. This limit keeps it linear. */
export const COPIES_PER_RULE = 8;

const BY_OWNER = byText(({ owner }: Rule) => owner);

/** Each header of a match leads one level down, so a search meets only the matches whose headers it has too. */
type MatchTree = { readonly matches: Match[]; readonly below: Map<string, MatchTree> };

/** Drops the rules of one owner that an earlier one wholly hides. */
export function withoutHidden(rules: readonly Rule[]): readonly Rule[] {
  if (rules.length < 2) return rules;
  const keptByPath = new Map<string, MatchTree>();
  const pathLengths = new Set<number>();

  return rules.filter(({ match }) => {
    const { path } = match;
    const headers = match.headers.map((header) => header.join(':'));
    for (const length of pathLengths) if (hides(keptByPath.get(path.slice(0, length)), match, headers)) return false;
    headers.reduce((tree, header) => branch(tree.below, header), branch(keptByPath, path)).matches.push(match);
    pathLengths.add(path.length);
    return true;
  });
}

function hides(tree: MatchTree | undefined, match: Match, headers: readonly string[]): boolean {
  if (!tree) return false;
  return (
    tree.matches.some((earlier) => earlier.visibility === match.visibility && coversPath(earlier, match)) ||
    headers.some((header, index) => hides(tree.below.get(header), match, headers.slice(index + 1)))
  );
}

function branch(trees: Map<string, MatchTree>, key: string): MatchTree {
  const tree = trees.get(key) ?? { matches: [], below: new Map() };
  trees.set(key, tree);
  return tree;
}

/**
 * Returns the rules in the order in which they are tried. `rules` must have each owner's rules in that owner's order.
 * An owner that would need too many copies is added to `overLimit`, and its rules are tried after everybody else's.
 */
export function inPrecedence(rules: readonly Rule[], overLimit?: Set<string>): readonly Rule[] {
  if (rules.length < 2) return rules;
  const clusterLocal = rules.filter((rule) => !isPublic(rule));
  return [...interleave(clusterLocal, overLimit), ...interleave(rules.filter(isPublic), overLimit)];
}

function interleave(rules: readonly Rule[], overLimit: Set<string> | undefined): readonly Rule[] {
  const byOwner = groupBy(rules, ({ owner }) => owner);
  if (byOwner.size < 2) return rules;

  const copiesBefore = new Map<Rule, readonly Rule[]>();
  const last: Rule[] = [];
  for (const [owner, own] of byOwner) {
    const copies = narrowedCopies(own);
    if (!copies) overLimit?.add(owner);
    for (const [index, rule] of own.entries()) {
      if (copies) copiesBefore.set(rule, copies[index] ?? []);
      else last.push(rule);
    }
  }
  const sorted = [...copiesBefore].sort(([a], [b]) => bySpecificity(a, b) || BY_OWNER(a, b));
  return [...sorted.flatMap(([rule, copies]) => [...copies, rule]), ...last.sort(BY_OWNER)];
}

/** For each of one owner's rules, the copies that must precede it. It returns undefined if there would be too many. */
function narrowedCopies(own: readonly Rule[]): Rule[][] | undefined {
  let allowance = COPIES_PER_RULE * own.length;
  // An earlier and shorter rule without header matches would have hidden the later one, so it needs no copy.
  const conditional: Rule[] = [];
  const all: Rule[][] = [];
  for (const rule of own) {
    const overtaken = conditional.filter(
      (earlier) => overlap(earlier.match.path, rule.match.path) && bySpecificity(rule, earlier) < 0,
    );
    allowance -= overtaken.length;
    if (allowance < 0) return undefined;
    all.push(overtaken.flatMap((earlier) => narrowed(earlier, rule) ?? []));
    if (rule.match.headers.length > 0) conditional.push(rule);
  }
  return all;
}

function narrowed(earlier: Rule, later: Rule): Rule | undefined {
  const match = intersect(earlier.match, later.match);
  return match && { ...earlier, match, fingerprint: `${earlier.fingerprint}+${later.fingerprint}` };
}

/** The longest path is tried first, and of equal paths the one with the most headers. */
export function bySpecificity({ match: a }: Pick<Rule, 'match'>, { match: b }: Pick<Rule, 'match'>): number {
  return b.path.length - a.path.length || b.headers.length - a.headers.length;
}
