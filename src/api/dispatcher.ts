import { z } from 'zod';
import { identityOf, type Manifest, type ObjectIdentity } from './manifest.ts';
import { type PolicyLabel, policyLabelOf } from './policy-label.ts';

/** The message for a field that is missing or has another type. */
function expecting(form: string) {
  return {
    error: ({ input }: { input?: unknown }) => `${input === undefined ? 'is missing, and ' : ''}must be ${form}`,
  };
}

const headerMatch = z.object({ exact: z.string(expecting('the whole value')) }, expecting('{exact: VALUE}'));

const ruleSchema = z.object(
  {
    path: z.string(expecting('a prefix such as /api')),
    service: z.string(expecting('the name of a Knative Service or Route')),
    tag: z.string(expecting('the name of a tag')).nullish(),
    // kubectl reads YAML 1.1, in which `yes` and `on` are true.
    stripPrefix: z.union([z.boolean(), z.stringbool()], expecting('true or false')).nullish(),
    headers: z.record(z.string(), headerMatch, expecting('a map such as {x-tier: {exact: gold}}')).nullish(),
  },
  expecting('a map such as {path: /api, service: cart}'),
);

export const dispatcherSpec = z.object(
  { rules: z.array(ruleSchema, expecting('a list of rules, each with a path and a service')) },
  expecting('a map with rules'),
);

const dispatcherSchema = z.object({ spec: dispatcherSpec });

export type DispatcherRule = z.infer<typeof ruleSchema>;

/** What routing reads of a Dispatcher. The status is kept apart, so that writing it recomputes nothing. */
export interface Dispatcher extends ObjectIdentity {
  readonly policy: PolicyLabel | undefined;
  readonly rules: readonly DispatcherRule[];
}

/** Throws on a shape that an API server would not have accepted. Planning judges the values. */
export function parseDispatcher(manifest: Manifest): Dispatcher {
  const { rules } = dispatcherSchema.parse(manifest).spec;
  return { ...identityOf(manifest), policy: policyLabelOf(manifest.metadata), rules };
}
