import { z } from 'zod';
import { type Problem, quote } from './problem.ts';

const orEmpty = <T extends z.ZodType>(item: T) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

const text = z
  .string()
  .nullish()
  .transform((value) => value ?? '');

const textMap = z
  .record(z.string(), z.string())
  .nullish()
  .transform((map) => map ?? {});

/** One of a few words in any letter case; empty gives the fallback. */
function word<const Word extends string, const Fallback>(words: readonly Word[], fallback: Fallback) {
  return text.transform((value, context) => {
    const typed = value.trim().toLowerCase();
    if (typed === '') return fallback;
    const found = words.find((candidate) => candidate.toLowerCase() === typed);
    if (found) return found;
    context.addIssue({ code: 'custom', message: `${quote(value)} is not ${words.join(' or ')}` });
    return z.NEVER;
  });
}

const percent = z
  .union([z.number(), z.string().regex(/^\s*\d+\s*$/)], 'expected a whole number')
  .nullish()
  .transform((value) => Number(value ?? 0));

const split = z.object({
  serviceNamespace: text,
  serviceName: text,
  servicePort: z
    .union([z.number(), z.string()], 'expected a port number or name')
    .nullish()
    .transform((port) => port ?? 0),
  percent,
  appendHeaders: textMap,
});

const path = z.object({
  path: text,
  rewriteHost: text,
  headers: z
    .record(z.string(), z.object({ exact: text }))
    .nullish()
    .transform((headers) => headers ?? {}),
  splits: orEmpty(split).transform((splits) =>
    splits.map((each) => (splits.length === 1 && each.percent === 0 ? { ...each, percent: 100 } : each)),
  ),
  appendHeaders: textMap,
});

const rule = z.object({
  hosts: orEmpty(z.string()),
  visibility: word(['ExternalIP', 'ClusterLocal'], 'ExternalIP'),
  http: z.object({ paths: orEmpty(path) }).nullish(),
});

const spec = z.object({
  tls: orEmpty(z.object({ hosts: orEmpty(z.string()), secretName: text, secretNamespace: text })),
  rules: orEmpty(rule),
  httpOption: word(['Enabled', 'Redirected'], ''),
});

export type Spec = z.infer<typeof spec>;
export type RuleSpec = z.infer<typeof rule>;
export type PathSpec = z.infer<typeof path>;
export type SplitSpec = z.infer<typeof split>;
export type Visibility = RuleSpec['visibility'];

/** Applies Knative's defaults. Only the shape is checked here; routing judges the values. */
export function parseSpec(input: unknown): { spec: Spec; malformed: Problem[] } {
  const result = spec.safeParse(input ?? {});
  if (result.success) return { spec: result.data, malformed: [] };
  return {
    spec: { tls: [], rules: [], httpOption: '' },
    malformed: result.error.issues.map((issue) => ({
      reason: 'InvalidSpec',
      field: z.core.toDotPath(['spec', ...issue.path]),
      detail: issue.message,
      fix: 'correct this field',
    })),
  };
}
