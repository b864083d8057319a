import { checkLabelKey } from './labels.ts';
import { SETTINGS_LIMITS } from './limits.ts';
import { checkLimit, quote, Refusal } from './refusal.ts';
import { parseTemplate, renderTemplate, type Template } from './template.ts';

export const DEFAULT_PATH_TEMPLATE = '/{{.Namespace}}/{{.Name}}';

/** A value such as {{.Name}} never holds a slash, so the template's literal text alone decides a mount's depth. */
export function readPathTemplate(text: string): { pathTemplate: Template; depth: number } {
  const pathTemplate = parseTemplate(`/${text.replace(/^\//, '').replace(/\/$/, '')}`);
  if ('problem' in pathTemplate) throw new Refusal(pathTemplate.problem);
  const refuse = (reason: string) => new Refusal(`${quote(text)} ${reason}`);

  const fields = pathTemplate.parts.filter((part) => typeof part !== 'string');
  if (fields.length === 0) throw refuse('gives every Service the same path; add a value such as {{.Name}}');
  for (const field of fields) {
    if (field.field === 'Domain') throw refuse('uses .Domain, which a path cannot; choose domains with "domains"');
    if ('key' in field) checkLabelKey(field.key);
  }

  const segments = renderTemplate(pathTemplate, () => 'x')
    .split('/')
    .slice(1);
  checkLimit(segments.length, SETTINGS_LIMITS.pathSegments, 'segments');
  for (const segment of segments) {
    if (segment === '') throw refuse('has an empty segment; remove the doubled "/"');
    if (segment.startsWith('.')) throw refuse('has a segment that starts with a dot; remove the dot');
    const [reserved] = /[^\w.~-]/u.exec(segment) ?? [];
    if (reserved) throw refuse(`holds ${quote(reserved)}; use only letters, digits, "-", ".", "_" and "~"`);
  }
  return { pathTemplate, depth: segments.length };
}
