import { nearest, quote, SETTINGS_LIMITS } from './refusal.ts';

export type Field =
  | { readonly field: 'Name' | 'Namespace' | 'Tag' | 'Domain' }
  | { readonly field: 'Labels' | 'Annotations'; readonly key: string };

/** The part of Go's text/template that Serving's `domain-template` users know. No literal part is empty. */
export interface Template {
  readonly source: string;
  readonly parts: readonly (string | Field)[];
}

const PLAIN_FIELDS = ['Name', 'Namespace', 'Tag', 'Domain'] as const;
const MAP_FIELDS = ['Labels', 'Annotations'] as const;
const INDEXED = /^index\s+\.(\w+)\s+(?:"([^"\\\n]+)"|`([^`]+)`)$/;
const DOTTED = /^\.(\w+)(?:\.([A-Za-z_]\w*))?$/;
const FORMS = '{{.Name}}, {{.Namespace}}, {{.Tag}}, {{index .Labels "key"}} or {{index .Annotations "key"}}';

export function parseTemplate(text: string): Template | { problem: string } {
  const limit = SETTINGS_LIMITS.templateCharacters;
  if (text.length > limit) return { problem: `has ${text.length} characters, and the limit is ${limit}; use fewer` };

  const parts: (string | Field)[] = [];
  let rest = text;
  for (let open = rest.indexOf('{{'); open !== -1; open = rest.indexOf('{{')) {
    const close = rest.indexOf('}}', open + 2);
    if (close === -1) return { problem: `${quote(rest.slice(open))} is never closed; end it with }}` };
    const action = rest.slice(open + 2, close);
    // As in Go, "{{- " and " -}}" trim the white space beside them, but only if a space separates the dash.
    const trimsBefore = /^-\s/.test(action);
    const trimsAfter = /\s-$/.test(action);
    const field = parseField(action.slice(trimsBefore ? 1 : 0, trimsAfter ? -1 : undefined).trim());
    if (typeof field === 'string') return { problem: `${quote(`{{${action}}}`)} is not supported; ${field}` };

    const literal = trimsBefore ? rest.slice(0, open).trimEnd() : rest.slice(0, open);
    if (literal) parts.push(literal);
    parts.push(field);
    rest = trimsAfter ? rest.slice(close + 2).trimStart() : rest.slice(close + 2);
  }
  if (rest) parts.push(rest);
  return { source: text, parts };
}

/** Returns the field that an action names, or else advice on what to write. */
function parseField(action: string): Field | string {
  const [, name, quotedKey, rawKey] = INDEXED.exec(action) ?? DOTTED.exec(action) ?? [];
  const key = quotedKey ?? rawKey;
  if (name === undefined) return `write ${FORMS}`;

  const plain = PLAIN_FIELDS.find((field) => field === name);
  if (plain) return key === undefined ? { field: plain } : `write {{.${plain}}}, which takes no key`;
  const map = MAP_FIELDS.find((field) => field === name);
  if (map) return key === undefined ? `write {{index .${map} "key"}}` : { field: map, key };
  return `did you mean .${nearest(name, [...PLAIN_FIELDS, ...MAP_FIELDS])}?`;
}

export function renderTemplate(template: Template, fieldValue: (field: Field) => string): string {
  let rendered = '';
  for (const part of template.parts) rendered += typeof part === 'string' ? part : fieldValue(part);
  return rendered;
}

export function describeField(field: Field): string {
  if (!('key' in field)) return field.field.toLowerCase();
  return `${field.field === 'Labels' ? 'label' : 'annotation'} ${JSON.stringify(field.key)}`;
}
