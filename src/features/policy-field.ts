// One description of a policy field gives its type, its parser, its part of the CRD, its part of route names, its text
// in `explain`, and what it does at the gateway.
import type { Problem } from '../api/problem.ts';
import { readBoolean } from '../config/scalars.ts';
import { fieldsOf, readText, type YamlValue } from '../config/yaml-value.ts';
import type { Inputs } from '../inputs/inputs.ts';
import { firstOf, type Policy } from '../model/policy.ts';
import type { Rule } from '../model/rule.ts';
import type { PolicySpec } from '../settings/policy.ts';
import type { Settings } from '../settings/settings.ts';
import type { Request } from '../table/lookup.ts';
import type { FilterFeature, RouteFeature } from './feature.ts';

export type PolicyField<Name extends string, T> = FieldDescription<Name, T> & (FilterFeature | RouteFeature);

interface FieldDescription<Name extends string, T> {
  readonly name: Name;
  /** Its part of the CRD. */
  readonly schema: Schema;
  /** It throws a `Refusal` that says what is wrong, and the fix. */
  read(value: YamlValue): T;
  /** What route names hash, so that a probe proves it. Spell each key out: once released, no key or order changes. */
  hashed(value: T): unknown;
  /** What it asks of a request or does to it, in the words of `explain` and `routes`. */
  explain(value: T, context: Explaining): string | undefined;
  /** A field has this if it says who may call. It then satisfies `require-policy`, and may not be written empty. */
  readonly guard?: Guard<T>;
}

export interface Explaining {
  /** The policy that has the value. It is one of the rule's. */
  readonly policy: Policy;
  readonly rule: Rule;
  readonly settings: Settings;
  /** Writes out a list. A listing of all routes shortens it, and the explanation of one request does not. */
  list(items: readonly string[]): string;
}

interface Guard<T> {
  /** Why a valid value cannot be enforced. `enforced` are the operator's policies for the same namespace. */
  obstacle(value: T, inputs: Inputs, enforced: readonly PolicySpec[]): Obstacle | undefined;
  /** What it makes of one request, as far as `explain` can tell. `origin` is that of the policy. */
  check(value: T, origin: string, arrival: Arrival, settings: Settings): Check;
}

export interface Obstacle extends Problem {
  /** Whether the policy can be enforced on the cluster-local listener all the same. */
  readonly sparesPods?: boolean;
}

export interface Arrival extends Pick<Request, 'listener' | 'headers'> {
  /** The client's address, in its usual spelling. */
  readonly from: string | undefined;
  /** The path and query that the application would see. */
  readonly path: string;
}

export interface Check {
  /** The answer that the gateway is certain to give in the application's stead. */
  readonly refusal?: { readonly status: 401 | 403 | 503; readonly summary: string };
  /** What has to be true for the request to pass. It reads well after "if". */
  readonly condition?: string;
  readonly reason?: string;
}

export const OVERRULED = 'no effect, as an enforced policy sets it first';

/** Describes a field that is true or false. Of a Service's policies, the first that has it decides. */
export function switchField<Name extends keyof PolicySpec>(
  name: Name,
  { description, whenOn }: { description: string; whenOn: string },
): FieldDescription<Name, boolean> {
  return {
    name,
    schema: { description, type: 'boolean' },
    read: (value) => readText(value, readBoolean),
    hashed: (isOn) => isOn,
    explain(isOn, { rule }) {
      if (isOn !== firstOf<keyof PolicySpec>(rule, name)) return OVERRULED;
      return isOn ? whenOn : 'off';
    },
  };
}

/** An OpenAPI schema, as a CRD has it. The line breaks of a description do not count. */
export interface Schema {
  readonly description?: string;
  readonly type?: 'array' | 'boolean' | 'integer' | 'object' | 'string';
  /** The API server drops a null unless this is set. With it, the rule of `objectSchema` refuses one. */
  readonly nullable?: true;
  readonly properties?: Readonly<Record<string, Schema>>;
  readonly [keyword: string]: unknown;
}

/** A CEL expression that must be true, and what a user is told otherwise. */
interface CelRule {
  readonly rule: string;
  readonly message: string;
}

interface ObjectOptions<Name> extends Schema {
  readonly required?: readonly Name[];
  readonly rules?: readonly CelRule[];
}

/** An object that refuses unknown fields. The head of config/110-service-policy.yaml says why it takes a rule. */
export function objectSchema<Name extends string>(
  { rules = [], ...keywords }: ObjectOptions<NoInfer<Name>>,
  properties: Record<Name, Schema>,
) {
  const names = Object.keys(properties);
  const known = {
    rule: `size(dyn(self)) == [${names.map((name) => `has(self.${name})`).join(', ')}].filter(x, x).size()`,
    message: `has an unknown or empty field; the fields are ${names.join(', ')}`,
  };
  const validation = { 'x-kubernetes-preserve-unknown-fields': true, ...validated(known, ...rules) };
  return { ...keywords, type: 'object', ...validation, properties } as const;
}

export function validated(...rules: CelRule[]) {
  return { 'x-kubernetes-validations': rules };
}

export function listSchema(description: string, maxItems: number, items: Schema): Schema {
  return { description, type: 'array', maxItems, items };
}

export function textSchema(maxLength: number): Schema {
  return { type: 'string', minLength: 1, maxLength };
}

/** Like `fieldsOf`, with the names that the CRD has. */
export function fieldsIn<Name extends string>(value: YamlValue, { properties }: { properties: Record<Name, Schema> }) {
  const isName = (name: string): name is Name => name in properties;
  return fieldsOf(value, Object.keys(properties).filter(isName));
}
