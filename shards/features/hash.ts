/** Stored encoders and seeded runs depend on these values, so they never change. */

/** Folds a 32-bit word into a hash; every bit of both affects every bit of the result. */
export function mix(hash: number, word: number): number {
  let bits = (Math.imul(hash, 0x9e3779b1) + word + 0x7f4a7c15) | 0;
  bits = Math.imul(bits ^ (bits >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return (bits ^ (bits >>> 16)) >>> 0;
}

/** Folds in a whole number of up to 53 bits, such as a seed or a row's place. */
export function mixWide(hash: number, whole: number): number {
  return mix(mix(hash, whole >>> 0), Math.floor(whole / 2 ** 32) >>> 0);
}

export function hashText(text: string, seed = 0): number {
  let hash = mix(seed, text.length);
  for (let i = 0; i < text.length; i++) hash = mix(hash, text.charCodeAt(i));
  return hash;
}

/** A whole number from 0 to `count - 1`. */
export function below(count: number, hash: number): number {
  return Math.floor((hash / 2 ** 32) * count);
}
