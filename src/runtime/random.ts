/** Dropout and noise as pure functions of the seed, the step, the draw and a row's place in the global batch. */

import type { TensorData } from './contract.ts';
import { elementCount, shapeAt } from './shapes.ts';

/** One random tensor of a step: `offset + scale * x`, where x has the standard form of the distribution. */
export interface Draw {
  readonly distribution: 'uniform' | 'normal' | 'truncatedNormal';
  readonly offset: number;
  readonly scale: number;
  readonly dtype: 'float32' | 'int32';
  /** A negative length marks the batch axis. Without one, all executors draw the same values. */
  readonly shape: readonly number[];
}

export interface DrawContext {
  readonly seed: number;
  readonly step: number;
  readonly rows: number;
  readonly positions: Int32Array;
}

const GOLDEN_RATIO = 0x9e3779b9 | 0;
const SHARED_POSITION = -1;

/** MurmurHash3's finaliser. */
function scramble(word: number): number {
  let x = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  x = Math.imul(x ^ (x >>> 13), 0xc2b2ae35);
  return x ^ (x >>> 16);
}

function absorb(key: number, word: number): number {
  return scramble((key + GOLDEN_RATIO) ^ scramble(word));
}

/** 24 bits, so that rounding to float32 cannot reach 1. Two keys keep one row's stream from being a shift of another's. */
function uniformAt(key: number, tweak: number, counter: number): number {
  return (scramble(Math.imul((key + counter) | 0, GOLDEN_RATIO) ^ tweak) >>> 8) / 2 ** 24;
}

function fillRun(draw: Draw, key: number, target: TensorData, start: number, end: number): void {
  const { distribution, offset, scale } = draw;
  const tweak = absorb(key, 1);
  if (distribution === 'uniform') {
    for (let i = start; i < end; i++) target[i] = offset + scale * uniformAt(key, tweak, i - start);
    return;
  }
  const limit = distribution === 'truncatedNormal' ? 2 : Number.POSITIVE_INFINITY;
  const rounds = draw.dtype === 'int32';
  for (let i = start, counter = 0; i < end; counter += 2) {
    const radius = Math.sqrt(-2 * Math.log(1 - uniformAt(key, tweak, counter)));
    const x = radius * Math.cos(2 * Math.PI * uniformAt(key, tweak, counter + 1));
    if (Math.abs(x) <= limit) target[i++] = rounds ? Math.round(offset + scale * x) : offset + scale * x;
  }
}

/** Writes the step's draw number `index` to the front of `target`. */
export function fillDraw(draw: Draw, index: number, context: DrawContext, target: TensorData): void {
  const { seed, step, rows, positions } = context;
  const drawKey = [seed, seed / 2 ** 32, step, index].reduce(absorb, 0);
  const batchAxis = draw.shape.findIndex((length) => length < 0);
  if (batchAxis < 0) {
    fillRun(draw, absorb(drawKey, SHARED_POSITION), target, 0, elementCount(draw.shape));
    return;
  }
  const blocks = elementCount(draw.shape.slice(0, batchAxis));
  const run = elementCount(shapeAt(draw.shape.slice(batchAxis), rows)) / rows;
  for (let block = 0, start = 0; block < blocks; block++) {
    for (let row = 0; row < rows; row++, start += run) {
      fillRun(draw, absorb(absorb(drawKey, positions[row]), block), target, start, start + run);
    }
  }
}
