/** The mixing step behind every seeded shuffle, hash and dropout mask. Stored encoders depend on its values. */

/** 2³² over the golden ratio, the usual increment between the inputs of such a hash. */
export const GOLDEN_RATIO = 0x9e3779b9 | 0;
/** The multipliers of `fmix32`, exported for the back ends that emit it as vector code. */
export const FMIX_FIRST = 0x85ebca6b | 0;
export const FMIX_SECOND = 0xc2b2ae35 | 0;

/** MurmurHash3's finaliser: a one-to-one map of 32 bits, in which each input bit changes about half of the output. */
export function fmix32(word: number): number {
  const first = Math.imul(word ^ (word >>> 16), FMIX_FIRST);
  const second = Math.imul(first ^ (first >>> 13), FMIX_SECOND);
  return (second ^ (second >>> 16)) >>> 0;
}
