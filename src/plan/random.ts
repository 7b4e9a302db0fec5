/** Dropout and noise as pure functions of the seed, the step, the draw and a row's index in the global batch. */

import { FMIX_FIRST, FMIX_SECOND, fmix32, GOLDEN_RATIO } from '../arithmetic/murmur.ts';
import { instantiate, WASM_PAGE_BYTES } from '../platform/wasm.ts';
import { elementCount, shapeAt } from './shapes.ts';
import type { TensorData } from './signature.ts';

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

/** The row position that a draw without a batch axis is hashed with. */
export const SHARED_POSITION = -1;

function absorb(key: number, word: number): number {
  return fmix32((key + GOLDEN_RATIO) ^ fmix32(word)) | 0;
}

/** 24 bits, so that rounding to float32 cannot reach 1. `tweak` keeps rows' streams from being shifted copies. */
function uniformAt(key: number, tweak: number, counter: number): number {
  return (fmix32(Math.imul((key + counter) | 0, GOLDEN_RATIO) ^ tweak) >>> 8) / 2 ** 24;
}

const PAGE_FLOATS = WASM_PAGE_BYTES / 4;

/** `uniformAt` for up to a page of counters, four at a time. Dropout draws more numbers than a small model has weights. */
function uniformPage(): (key: number, tweak: number, count: number) => Float32Array {
  const memory = new WebAssembly.Memory({ initial: 1 });
  const words = { golden: GOLDEN_RATIO, first: FMIX_FIRST, second: FMIX_SECOND, four: 4 };
  const fold = (bits: number): string =>
    `(local.set $x (v128.xor (local.get $x) (i32x4.shr_u (local.get $x) (i32.const ${bits}))))`;
  const times = (word: string): string => `(local.set $x (i32x4.mul (local.get $x) (local.get $${word})))`;
  // The constants come as parameters, since V8 would rebuild a literal vector in every iteration.
  const names = ['key', 'tweak', ...Object.keys(words)];
  const run = instantiate(
    memory,
    `(func $run (param $end i32) (param $unitScalar f32) ${names.map((name) => `(param $${name}Scalar i32)`).join(' ')}
      (local $at i32) (local $x v128) (local $unit v128) ${names.map((name) => `(local $${name} v128)`).join(' ')}
      ${names.map((name) => `(local.set $${name} (i32x4.splat (local.get $${name}Scalar)))`).join(' ')}
      (local.set $unit (f32x4.splat (local.get $unitScalar)))
      (local.set $key (i32x4.add (local.get $key) (v128.const i32x4 0 1 2 3)))
      (loop $next
        (local.set $x (v128.xor (i32x4.mul (local.get $key) (local.get $golden)) (local.get $tweak)))
        ${fold(16)} ${times('first')} ${fold(13)} ${times('second')} ${fold(16)}
        (v128.store (local.get $at) (f32x4.mul (f32x4.convert_i32x4_s (i32x4.shr_u (local.get $x) (i32.const 8))) (local.get $unit)))
        (local.set $key (i32x4.add (local.get $key) (local.get $four)))
        (br_if $next (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const 16))) (local.get $end)))))`,
  );
  let page = new Float32Array(0);
  return (key, tweak, count) => {
    run(4 * count, 2 ** -24, key, tweak, words.golden, words.first, words.second, words.four);
    if (page.length !== count) page = new Float32Array(memory.buffer, 0, count);
    return page;
  };
}

let uniforms: ReturnType<typeof uniformPage> | undefined;

function fillRun(draw: Draw, key: number, target: TensorData, start: number, end: number): void {
  const { distribution, offset, scale } = draw;
  const tweak = absorb(key, 1);
  if (distribution === 'uniform' && offset === 0 && scale === 1) {
    uniforms ??= uniformPage();
    for (let at = start; at < end; at += PAGE_FLOATS) {
      target.set(uniforms((key + at - start) | 0, tweak, Math.min(PAGE_FLOATS, end - at)), at);
    }
    return;
  }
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

export function keyOfDraw(seed: number, step: number, index: number): number {
  return absorb(absorb(absorb(absorb(0, seed), seed / 2 ** 32), step), index);
}

/** Writes the step's draw number `index` to the front of `target`. */
export function fillDraw(draw: Draw, index: number, context: DrawContext, target: TensorData): void {
  const { seed, step, rows, positions } = context;
  const drawKey = keyOfDraw(seed, step, index);
  const batchAxis = draw.shape.findIndex((length) => length < 0);
  if (batchAxis < 0) {
    fillRun(draw, absorb(drawKey, SHARED_POSITION), target, 0, elementCount(draw.shape));
    return;
  }
  const outerCount = elementCount(draw.shape.slice(0, batchAxis));
  const run = elementCount(shapeAt(draw.shape.slice(batchAxis), rows)) / rows;
  for (let outer = 0, start = 0; outer < outerCount; outer++) {
    for (let row = 0; row < rows; row++, start += run) {
      fillRun(draw, absorb(absorb(drawKey, positions[row]), outer), target, start, start + run);
    }
  }
}

/**
 * Whether generated code can compute each value from its index alone. A truncated normal needs any number of retries,
 * and integers must not depend on a back end's rounding.
 */
export function hasClosedForm({ distribution, dtype }: Draw): boolean {
  return distribution !== 'truncatedNormal' && dtype === 'float32';
}
