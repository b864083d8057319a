// The label by which an object names its ServicePolicy. An author who has mistyped it believes the Service to be
// protected, so whatever resembles the label is read too.
import { distance } from 'fastest-levenshtein';
import type { Labels } from './manifest.ts';
import { POLICY_LABEL } from './names.ts';
import { quote } from './problem.ts';

export interface PolicyLabel {
  /** The name of a ServicePolicy in the object's namespace. */
  readonly name: string;
  /** This is set if the label is not written as it has to be. */
  readonly mistake?: { readonly detail: string; readonly fix: string };
}

interface Metadata {
  readonly labels?: Labels | null | undefined;
  readonly annotations?: Labels | null | undefined;
}

const MAX_TYPING_MISTAKES = 3;
/** This matches such keys as `portico.knative.dev/service-policy`, `net-portico.knative.dev/policy` and `portico/policy`. */
const MISREMEMBERED_KEY = /^(net-)?portico(\.knative)?(\.dev|\.io)?[/-].*polic/i;

export function policyLabelOf({ labels, annotations }: Metadata): PolicyLabel | undefined {
  const name = labels?.[POLICY_LABEL];
  if (name !== undefined) return { name };
  const annotation = findResembling(annotations);
  if (annotation) {
    const mistake = { detail: 'the policy is named by an annotation', fix: 'make that a label' };
    return { name: annotation.value, mistake };
  }
  const label = findResembling(labels);
  if (!label) return undefined;
  const mistake = { detail: `the label is spelt ${quote(label.key)}`, fix: 'correct or remove that label' };
  return { name: label.value, mistake };
}

function findResembling(entries: Labels | null | undefined): { key: string; value: string } | undefined {
  for (const [key, value] of Object.entries(entries ?? {})) {
    if (resemblesLabel(key)) return { key, value };
  }
  return undefined;
}

/** Every key of every object comes here, and its length rules most of them out. */
function resemblesLabel(key: string): boolean {
  if (MISREMEMBERED_KEY.test(key)) return true;
  if (Math.abs(key.length - POLICY_LABEL.length) > MAX_TYPING_MISTAKES) return false;
  return distance(key.toLowerCase(), POLICY_LABEL) <= MAX_TYPING_MISTAKES;
}
