import { randomInt } from 'node:crypto';
import { z } from 'zod';
import { fmix32, GOLDEN_RATIO } from '../../src/arithmetic/murmur.ts';

/** A missing seed is drawn once, on the driver, so that a rebuilt partition repeats the same choices. */
export const seedOption = z.int().default(() => randomInt(2 ** 47));

/** A 32-bit hash of a whole number of up to 53 bits, under a key. */
export function hashInteger(key: number, value: number): number {
  return fmix32(fmix32(key ^ (value >>> 0)) + Math.floor(value / 2 ** 32) + Math.imul(key, GOLDEN_RATIO) + 1);
}

/** A number in [0, 1) for each whole number. It keeps no state, so any executor can draw any row's. */
export function uniformSource(seed: number): (index: number) => number {
  const [high, low] = [hashInteger(1, seed), hashInteger(2, seed)];
  return (index) => (hashInteger(high, index) * 2 ** 21 + (hashInteger(low, index) >>> 11)) / 2 ** 53;
}

const FEISTEL_ROUNDS = 6;

/** A permutation of 0 to `size - 1` that is computed one index at a time: a Feistel network with cycle walking. */
export function permutation(seed: number, size: number): (index: number) => number {
  const half = 2 ** Math.max(2, Math.ceil(Math.log2(Math.max(size, 1)) / 2));
  const keys = Array.from({ length: FEISTEL_ROUNDS }, (_, round) => hashInteger(round, seed));
  return (index) => {
    let value = index;
    do {
      let left = Math.floor(value / half);
      let right = value - left * half;
      for (let round = 0; round < FEISTEL_ROUNDS; round++) {
        const next = (left + fmix32(right ^ keys[round])) & (half - 1);
        left = right;
        right = next;
      }
      value = left * half + right;
    } while (value >= size);
    return value;
  };
}
