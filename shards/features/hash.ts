/** Stored encoders and seeded runs depend on these values, so they never change. */
import { fmix32 } from '../../src/arithmetic/murmur.ts';

/** Mixes a 32-bit word into a hash. Every input bit affects every bit of the result. */
export function hashWord(hash: number, word: number): number {
  return fmix32((Math.imul(hash, 0x9e3779b1) + word + 0x7f4a7c15) | 0);
}

/** Mixes in an integer of up to 53 bits, such as a seed or a row index. */
export function hashSafeInteger(hash: number, whole: number): number {
  return hashWord(hashWord(hash, whole >>> 0), Math.floor(whole / 2 ** 32) >>> 0);
}

export function hashText(text: string, seed = 0): number {
  let hash = hashWord(seed, text.length);
  for (let i = 0; i < text.length; i++) hash = hashWord(hash, text.charCodeAt(i));
  return hash;
}

/** Maps a hash to an integer from 0 to `count - 1`. */
export function hashBelow(count: number, hash: number): number {
  return Math.floor((hash / 2 ** 32) * count);
}
