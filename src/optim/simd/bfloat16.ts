import { instantiate, type WasmFunction } from '../../platform/wasm.ts';
import { type WasmMemory, whileRemaining } from './loops.ts';

const HALVES = '(i32.add (local.get $halves) (i32.shl (local.get $done) (i32.const 1)))';
const FLOATS = '(i32.add (local.get $floats) (i32.shl (local.get $done) (i32.const 2)))';
const SIGNATURE = '(param $count i32) (param $halves i32) (param $floats i32) (local $done i32)';

// Adding 0x7fff, plus one if the upper half is odd, rounds to nearest even. The carry could turn a NaN into an infinity
// or a zero, so NaNs are made canonical first.
const rounded = (load: string): string => `
  (local.set $x ${load})
  (local.set $x (v128.bitselect (local.get $x) (local.get $nan) (f32x4.eq (local.get $x) (local.get $x))))
  (i32x4.shr_u
    (i32x4.add
      (i32x4.add (local.get $x) (local.get $half))
      (i32x4.shr_u (i32x4.shl (local.get $x) (i32.const 15)) (i32.const 31)))
    (i32.const 16))`;

/** A routine `(count, halves, floats)` that rounds the floats into the halves. */
export function narrowingRoutine(arena: WasmMemory): WasmFunction {
  const eight = `${HALVES} ${rounded(`(v128.load ${FLOATS})`)} ${rounded(`(v128.load offset=16 ${FLOATS})`)}
    (i16x8.narrow_i32x4_u) (v128.store)`;
  const one = `${HALVES} ${rounded(`(v128.load32_zero ${FLOATS})`)} (i32x4.extract_lane 0) (i32.store16)`;
  return instantiate(
    arena.memory,
    `(func $run ${SIGNATURE} (local $x v128) (local $nan v128) (local $half v128)
      (local.set $nan (i32x4.splat (i32.const 0x7fc00000)))
      (local.set $half (i32x4.splat (i32.const 0x7fff)))
      ${whileRemaining(8, eight)} ${whileRemaining(1, one)})`,
  );
}

/** A routine `(count, halves, floats)` that widens the halves into the floats. */
export function wideningRoutine(arena: WasmMemory): WasmFunction {
  const four = `(v128.store ${FLOATS} (i32x4.shl (v128.load16x4_u ${HALVES}) (i32.const 16)))`;
  const one = `(i32.store ${FLOATS} (i32.shl (i32.load16_u ${HALVES}) (i32.const 16)))`;
  return instantiate(arena.memory, `(func $run ${SIGNATURE} ${whileRemaining(4, four)} ${whileRemaining(1, one)})`);
}
