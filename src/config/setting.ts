import { z } from 'zod';
import { checkLimit, type Place, Refusal, SETTINGS_LIMITS } from './refusal.ts';
import { BOOLEAN_FORMS, cleanValue, readBoolean, readChoice, readInteger, withoutEditorMarks } from './scalars.ts';

export type Warn = (message: string, place?: Place) => void;

/** What one key of the ConfigMap holds, and where to report on it. */
export interface Entry {
  readonly text: string;
  readonly warn: Warn;
  readonly refuse: Warn;
}

/** A kind of value: how the reference names it, and how it is read. */
export interface Kind<T> {
  readonly accepts: string;
  readonly read: (text: string, warn: Warn) => T;
  /** Spaces, quotes and the final newline are part of the value. */
  readonly verbatim?: boolean;
  /** The chart's schema checks values against these two. */
  readonly choices?: readonly string[];
  readonly range?: { readonly minimum: number; readonly maximum: number };
}

interface Description {
  readonly about: string;
  /** The default as one would write it in the ConfigMap. It is parsed like any value, so the reference cannot misstate it. */
  readonly default: string;
  readonly example?: string;
}

/** A setting is a zod schema, so that the type `Settings` follows from the catalog. It also carries its reference text. */
export function setting<T>(kind: Kind<T>, description: Description) {
  const schema = z.custom<Entry>().transform(({ text, warn, refuse }): T => {
    try {
      checkLimit(Buffer.byteLength(text), SETTINGS_LIMITS.valueBytes, 'bytes');
      const cleaned = cleanValue(text);
      if (cleaned !== '') return kind.read(kind.verbatim ? withoutEditorMarks(text) : cleaned, warn);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      refuse(error.message, error.place);
    }
    return kind.read(description.default, warn);
  });
  const { accepts, choices, range } = kind;
  return Object.assign(schema, { reference: { ...description, accepts, choices, range } });
}

export const BOOLEAN: Kind<boolean> = { accepts: '`true` or `false`', choices: BOOLEAN_FORMS, read: readBoolean };

export function choice<const Choice extends string>(...choices: Choice[]): Kind<Choice> {
  const accepts = choices.map((word) => `\`${word}\``).join(' or ');
  return { accepts, choices, read: (text) => readChoice(text, choices) };
}

export function integer(min: number, max: number): Kind<number> {
  const range = { minimum: min, maximum: max };
  return { accepts: `a whole number from ${min} to ${max}`, range, read: (text) => readInteger(text, min, max) };
}

export function optional<T>(accepts: string, read: Kind<T>['read']): Kind<T | undefined> {
  return { accepts, read: (text, warn) => (text === '' ? undefined : read(text, warn)) };
}

export const UINT32_MAX = 2 ** 32 - 1;
