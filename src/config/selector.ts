import { BY_KEY } from '../api/manifest.ts';
import { checkLimit, quote, Refusal, readAt, SETTINGS_LIMITS } from './refusal.ts';
import { isHostname, readChoice } from './scalars.ts';
import { entriesOf, fieldsOf, itemsOf, readText, readYaml, type YamlValue } from './yaml-value.ts';

const OPERATORS = ['In', 'NotIn', 'Exists', 'DoesNotExist'] as const;

interface Requirement {
  readonly key: string;
  readonly operator: (typeof OPERATORS)[number];
  readonly values: readonly string[];
}

/** A Kubernetes label selector. Its requirements are sorted, so that two spellings of one selector have one fingerprint. */
export interface Selector {
  readonly requirements: readonly Requirement[];
}

export function selects(selector: Selector, labels: Readonly<Record<string, string>>): boolean {
  return selector.requirements.every(({ key, operator, values }) => {
    const value = Object.hasOwn(labels, key) ? labels[key] : undefined;
    if (operator === 'Exists') return value !== undefined;
    if (operator === 'DoesNotExist') return value === undefined;
    const listed = value !== undefined && values.includes(value);
    return operator === 'In' ? listed : !listed;
  });
}

/** A selector that matches all that either one does. A selector cannot say "or", so it may match more. */
export function widerSelector(one: Selector, other: Selector): Selector {
  const requirements = one.requirements.flatMap(({ key, operator, values }) => {
    const twin = other.requirements.find((each) => each.key === key && each.operator === operator);
    if (!twin) return [];
    const both = values.filter((value) => twin.values.includes(value));
    return { key, operator, values: operator === 'In' ? [...new Set([...values, ...twin.values])].sort() : both };
  });
  return { requirements };
}

/** Writes the selector in kubectl's form, which `readSelector` reads back. */
export function describeSelector(selector: Selector): string {
  return selector.requirements.map(describeRequirement).join(',') || '{}';
}

function describeRequirement({ key, operator, values }: Requirement): string {
  if (operator === 'Exists') return key;
  if (operator === 'DoesNotExist') return `!${key}`;
  if (values.length === 1) return `${key}${operator === 'In' ? '=' : '!='}${values[0]}`;
  return `${key} ${operator.toLowerCase()} (${values.join(',')})`;
}

/** Reads kubectl's form or the YAML form. Only the YAML form can hold a colon or a brace. */
export function readSelector(text: string): Selector {
  return /[:{]/.test(text) ? readYamlSelector(readYaml(text)) : readKubectlSelector(text);
}

export function readYamlSelector(value: YamlValue): Selector {
  if (typeof value.content === 'string') return readText(value, readKubectlSelector);
  const fields = fieldsOf(value, ['matchLabels', 'matchExpressions']);
  const labels = fields.get('matchLabels');
  const expressions = fields.get('matchExpressions');
  const requirements = [
    ...[...(labels ? entriesOf(labels) : [])].map(([key, label]) =>
      readText(label, (text) => requirementOf(key, 'In', [text])),
    ),
    ...(expressions ? itemsOf(expressions) : []).map(readExpression),
  ];
  return readAt(value, () => selectorOf(requirements));
}

function readExpression(value: YamlValue): Requirement {
  const fields = fieldsOf(value, ['key', 'operator', 'values']);
  const key = fields.get('key');
  const operator = fields.get('operator');
  const values = fields.get('values');
  if (!key || !operator) throw new Refusal(`has no ${key ? 'operator' : 'key'}; add one`, value);
  return readAt(value, () =>
    requirementOf(
      readText(key, String),
      readText(operator, (text) => readChoice(text, OPERATORS)),
      (values ? itemsOf(values) : []).map((item) => readText(item, String)),
    ),
  );
}

function readKubectlSelector(text: string): Selector {
  const terms = (text.match(/(?:[^,(]|\([^)]*\)?)+/g) ?? []).map((term) => term.trim()).filter(Boolean);
  if (terms.length === 0) throw new Refusal(`${quote(text)} is not a selector; write one such as team=web`);
  return selectorOf(terms.map(readTerm));
}

function readTerm(term: string): Requirement {
  const [, not, key, rest = ''] = /^(!?)\s*([\w./-]+)\s*(.*)$/s.exec(term) ?? [];
  if (key && rest === '') return requirementOf(key, not ? 'DoesNotExist' : 'Exists', []);
  if (key && !not) {
    const [, sign, value = ''] = /^(!=|==?)\s*(.*)$/s.exec(rest) ?? [];
    if (sign) return requirementOf(key, sign === '!=' ? 'NotIn' : 'In', [value]);
    const [, word, list = ''] = /^(in|notin)\s*\((.*)\)$/is.exec(rest) ?? [];
    const values = list.trim() === '' ? [] : list.split(',').map((item) => item.trim());
    if (word) return requirementOf(key, readChoice(word, OPERATORS), values);
  }
  throw new Refusal(`${quote(term)} is not a requirement; write k=v, k!=v, k in (a,b), k notin (a,b), k or !k`);
}

function requirementOf(key: string, operator: Requirement['operator'], values: readonly string[]): Requirement {
  checkLabelKey(key);
  checkLimit(values.length, SETTINGS_LIMITS.listItems, 'values');
  values.forEach(checkLabelValue);
  const takesValues = operator === 'In' || operator === 'NotIn';
  if (takesValues && values.length === 0) throw new Refusal(`${quote(key)} ${operator} has no values; add one`);
  if (!takesValues && values.length > 0) throw new Refusal(`${quote(key)} ${operator} takes no values; remove them`);
  return { key, operator, values: [...new Set(values)].sort() };
}

function selectorOf(requirements: readonly Requirement[]): Selector {
  checkLimit(requirements.length, SETTINGS_LIMITS.selectorRequirements, 'requirements');
  const byText = new Map(requirements.map((requirement) => [describeRequirement(requirement), requirement]));
  return { requirements: [...byText].sort(BY_KEY).map(([, requirement]) => requirement) };
}

const NAME = /^[A-Za-z0-9](?:[\w.-]{0,61}[A-Za-z0-9])?$/;
const NAME_RULE = 'use up to 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

// A selector with a key or value that the API server would refuse can never match, so these checks refuse it too.

export function checkLabelKey(key: string): void {
  const slash = key.indexOf('/');
  if (NAME.test(key.slice(slash + 1)) && (slash === -1 || isHostname(key.slice(0, slash)))) return;
  throw new Refusal(`${quote(key)} is not a label or annotation key; after an optional "domain/", ${NAME_RULE}`);
}

export function checkLabelValue(value: string): void {
  if (value !== '' && !NAME.test(value)) throw new Refusal(`${quote(value)} is not a label value; ${NAME_RULE}`);
}
