/** The Arrow types that a category's key, which is a string, can be converted back to. */
export const KEY_TYPES = [
  ...(['Utf8', 'Bool', 'Int8', 'Int16', 'Int32', 'Int64'] as const),
  ...(['Uint8', 'Uint16', 'Uint32', 'Uint64', 'Float32', 'Float64'] as const),
] as const;
export type KeyType = (typeof KEY_TYPES)[number];

export function parseKey(key: string, type: KeyType): string | number | boolean | bigint {
  if (type === 'Utf8') return key;
  if (type === 'Bool') return key === 'true';
  return type === 'Int64' || type === 'Uint64' ? BigInt(key) : Number(key);
}

/** The value shown to users. JSON has no bigint, so a 64-bit integer becomes a number whenever that is exact. */
export function valueOfKey(key: string, type: KeyType): string | number | boolean | bigint {
  const value = parseKey(key, type);
  return typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
}
