import type { Config } from './format.ts';

export const MAX_JSON_BYTES = 64 * 2 ** 20;
const MAX_NESTING = 100;

export function parseDescription(bytes: Uint8Array): Config {
  if (bytes.length > MAX_JSON_BYTES) {
    throw new RangeError(`its JSON has ${bytes.length} bytes, and the limit is ${MAX_JSON_BYTES}.`);
  }
  const parsed = JSON.parse(new TextDecoder().decode(bytes));
  let level: unknown[] = [parsed];
  for (let depth = 0; level.length > 0; depth++) {
    if (depth > MAX_NESTING) throw new RangeError(`its JSON is nested more than ${MAX_NESTING} deep.`);
    level = level.flatMap((value) => (value && typeof value === 'object' ? Object.values(value) : []));
  }
  return parsed ?? {};
}

/** Replaces Keras 3's wrappers for tuples and arrays by their plain values. */
export function unwrapped(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(unwrapped);
  if (!value || typeof value !== 'object') return value;
  const { class_name, config, items } = value as Config;
  if (['__tuple__', '__numpy__', '__tensor__'].includes(class_name)) return unwrapped(items ?? config.value);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, unwrapped(item)]));
}
