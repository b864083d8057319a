import { SETTINGS_LIMITS } from '../limits.ts';
import { checkLimit, readAt } from '../refusal.ts';
import { itemsOf, readText, type YamlValue } from '../yaml-value.ts';

/** Reads a list of texts. A list that is left out is empty. */
export function readTexts<T>(value: YamlValue | undefined, readItem: (text: string) => T): T[] {
  if (!value) return [];
  const items = itemsOf(value);
  readAt(value, () => checkLimit(items.length, SETTINGS_LIMITS.listItems, 'items'));
  return items.map((item) => readText(item, readItem));
}
