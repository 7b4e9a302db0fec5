/** The type of JSON values as DuckDB reports it: a type's name, a list of one item type, or an object's fields. */
export type Structure = string | readonly [Structure] | ReadonlyMap<string, Structure>;

/** Values of several kinds, which stay JSON text. */
export const MIXED = 'JSON';

/** An object with more keys than this is a look-up table, and a field for each would be nearly all nulls. */
const MAX_FIELDS = 256;

/** JavaScript moves keys that look like numbers to the front of an object, so each key gets a prefix before parsing. */
export function parseStructure(json: string): Structure {
  const marked = json.replace(/"((?:[^"\\]|\\.)*)"(:?)/g, (whole, text, colon) => (colon ? `"_${text}":` : whole));
  return normalised(JSON.parse(marked));
}

function normalised(parsed: unknown): Structure {
  if (typeof parsed === 'string') return parsed.endsWith('INT') ? 'BIGINT' : parsed;
  if (Array.isArray(parsed)) return [normalised(parsed[0])];
  return new Map(Object.entries(parsed as object).map(([key, field]) => [key.slice(1), normalised(field)]));
}

export function mergeStructures(left: Structure, right: Structure): Structure {
  if (left === right || right === 'NULL') return left;
  if (left === 'NULL') return right;
  if (Array.isArray(left) && Array.isArray(right)) return [mergeStructures(left[0], right[0])];
  if (left instanceof Map && right instanceof Map) {
    const fields = new Map<string, Structure>(left);
    for (const [key, field] of right) fields.set(key, mergeStructures(fields.get(key) ?? 'NULL', field));
    return fields;
  }
  return [left, right].every((type) => type === 'BIGINT' || type === 'DOUBLE') ? 'DOUBLE' : MIXED;
}

/** The argument of DuckDB's `from_json`. Whole numbers become doubles, not BigInts, unless some are too long. */
export function transformOf(structure: Structure, hasLongNumbers: boolean): string {
  if (typeof structure === 'string') {
    const names: Record<string, string> = { NULL: 'VARCHAR', BIGINT: hasLongNumbers ? 'BIGINT' : 'DOUBLE' };
    return `"${names[structure] ?? structure}"`;
  }
  if (!(structure instanceof Map)) return `[${transformOf((structure as [Structure])[0], hasLongNumbers)}]`;
  const fields = [...structure].map(([key, field]) => `${JSON.stringify(key)}:${transformOf(field, hasLongNumbers)}`);
  // A struct cannot hold an empty name, or two that differ only in case.
  const distinct = new Set([...structure.keys()].filter(Boolean).map((key) => key.toLowerCase()));
  return distinct.size === structure.size && distinct.size <= MAX_FIELDS ? `{${fields.join()}}` : `"${MIXED}"`;
}
