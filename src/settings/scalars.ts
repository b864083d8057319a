import { parseBoolean } from './boolean.ts';
import { cleanValue } from './clean-value.ts';
import { isHostname } from './hostname.ts';
import { SETTINGS_LIMITS } from './limits.ts';
import { checkLimit, quote, Refusal } from './refusal.ts';

export function readBoolean(text: string): boolean {
  const value = parseBoolean(text);
  if (value === undefined) throw new Refusal(`${quote(text)} is not a boolean; write true or false`);
  return value;
}

export function readChoice<Choice extends string>(text: string, choices: readonly Choice[]): Choice {
  const choice = choices.find((candidate) => candidate.toLowerCase() === text.toLowerCase());
  if (choice === undefined) throw new Refusal(`${quote(text)} is not a choice; write one of ${choices.join(', ')}`);
  return choice;
}

export function readInteger(text: string, min: number, max: number): number {
  const value = /^\+?\d+(\.0+)?$/.test(text) ? Number(text) : Number.NaN;
  if (value >= min && value <= max) return value;
  throw new Refusal(`${quote(text)} is not allowed; write a whole number from ${min} to ${max}`);
}

export function readFraction(text: string): number {
  const value = /^\+?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(text) ? Number(text) : Number.NaN;
  if (value <= 1) return value;
  throw new Refusal(`${quote(text)} is not allowed; write a number from 0 to 1, such as 0.05 for 5%`);
}

export function readSecretName(text: string): string {
  const name = text.toLowerCase();
  if (name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(part))) return name;
  const fix = name.includes('/') ? 'leave out the namespace' : 'use letters, digits, "-" and "."';
  throw new Refusal(`${quote(text)} is not the name of a Secret; ${fix}`);
}

export function readNamespace(text: string): string {
  const name = text.toLowerCase();
  if (isHostname(name) && !name.includes('.')) return name;
  throw new Refusal(`${quote(text)} is not the name of a namespace; use up to 63 letters, digits and "-"`);
}

/** Items between commas or white space, each of which may be quoted. */
export function readList(text: string): string[] {
  const items = text
    .split(/[\s,]+/)
    .map(cleanValue)
    .filter(Boolean);
  checkLimit(items.length, SETTINGS_LIMITS.listItems, 'items');
  return items;
}
