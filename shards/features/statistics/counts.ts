import { type Categories, MISSING } from '../columns/source.ts';
import { hashText } from '../hash.ts';

/** How often each distinct value of a column occurs. */
export interface Counts {
  readonly byKey: Map<string, number>;
  readonly present: number;
  readonly missing: number;
  /**
   * Set when `byKey` is a sample, made of the keys whose hash is below this value. The sample does not depend on the
   * partitioning, and its density estimates the distinct count, so a whole column of ids is never sent to the driver.
   */
  readonly hashesBelow?: number;
}

const SAMPLE_SIZE = 4096;
export const MAX_DISTINCT = 10_000_000;

export function countsOf({ codes, keys }: Categories): Counts {
  const byCode = new Uint32Array(keys.length);
  let missing = 0;
  for (const code of codes) {
    if (code === MISSING) missing++;
    else byCode[code]++;
  }
  const byKey = new Map<string, number>();
  for (const [code, key] of keys.entries()) if (byCode[code] > 0) addCount(byKey, key, byCode[code]);
  return { byKey, present: codes.length - missing, missing };
}

/** Sampled counts of the keys for which `isWanted[code]` is true. Other rows count as missing. */
export function sampleWhere(categories: Categories, isWanted: readonly boolean[]): Counts {
  const codes = categories.codes.map((code) => (isWanted[code] ? code : MISSING));
  return sampleCounts(countsOf({ ...categories, codes }));
}

export function addCount<Key>(byKey: Map<Key, number>, key: Key, count: number): void {
  byKey.set(key, (byKey.get(key) ?? 0) + count);
}

/** Keeps the `SAMPLE_SIZE` keys with the smallest hashes. */
export function sampleCounts(counts: Counts): Counts {
  if (counts.byKey.size <= SAMPLE_SIZE && counts.hashesBelow === undefined) return counts;
  const entries = [...counts.byKey];
  const hashes = Uint32Array.from(entries, ([key]) => hashText(key));
  const hashesBelow = Math.min(hashes.toSorted()[SAMPLE_SIZE] ?? Infinity, counts.hashesBelow ?? Infinity);
  return { ...counts, byKey: new Map(entries.filter((_, index) => hashes[index] < hashesBelow)), hashesBelow };
}

export function mergeCounts(parts: readonly Counts[], column: string): Counts {
  const byKey = new Map<string, number>();
  let [present, missing, hashesBelow] = [0, 0, Infinity];
  for (const part of parts) {
    for (const [key, count] of part.byKey) addCount(byKey, key, count);
    if (byKey.size > MAX_DISTINCT) {
      throw new RangeError(
        `Column "${column}" has more than ${MAX_DISTINCT} distinct values, the limit of a vocabulary. ` +
          'Hash it into buckets with HashedCross.',
      );
    }
    present += part.present;
    missing += part.missing;
    hashesBelow = Math.min(hashesBelow, part.hashesBelow ?? Infinity);
  }
  return { byKey, present, missing, hashesBelow: hashesBelow === Infinity ? undefined : hashesBelow };
}

/** The number of distinct values: exact for complete counts, and within a few percent for a sample. */
export function distinctOf({ byKey, hashesBelow = 2 ** 32 }: Counts): number {
  return (byKey.size * 2 ** 32) / hashesBelow;
}

export interface VocabularyLimits {
  readonly minCount?: number;
  readonly maxSize?: number;
}

/** Most frequent first. Ties are ordered by code unit, so the result depends on neither locale nor partitioning. */
export function vocabularyOf({ byKey }: Counts, { minCount = 1, maxSize }: VocabularyLimits = {}): string[] {
  return [...byKey]
    .filter(([, count]) => count >= minCount)
    .sort(([leftKey, left], [rightKey, right]) => right - left || (leftKey < rightKey ? -1 : 1))
    .slice(0, maxSize)
    .map(([key]) => key);
}
