import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_ARENA_FLOATS, WasmArena } from '../../src/optim/simd/arena.ts';
import { vectorKernels } from '../../src/optim/vectors.ts';
import { arenas } from './arenas.ts';

const { fround } = Math;

test('arrays are zeroed, aligned, and outlive later ones', () => {
  const arena = new WasmArena(1_000_003);
  const first = arena.floats(3).fill(7);
  const second = arena.floats(1_000_000);
  expect([first.byteOffset % 64, second.byteOffset % 64]).toEqual([0, 0]);
  expect(second.every((value) => value === 0)).toBe(true);
  expect([...first]).toEqual([7, 7, 7]);
  expect(() => arena.floats(1_000_000)).toThrow(/no room for 1000000/);
});

test('more than 32-bit memory holds is refused', () => {
  expect(() => new WasmArena(2 ** 31)).toThrow(/need 8.00 GiB .* holds 4.00 GiB.* smaller model/);
});

test('kernels reach the far end of the largest arena', () => {
  const arena = new WasmArena(MAX_ARENA_FLOATS);
  const last = arena.floats(MAX_ARENA_FLOATS).subarray(-37).fill(2);
  vectorKernels(arena).scale(last, 3);
  expect([...last]).toEqual(Array(37).fill(6));
});

test.each(arenas)('on %s, kernels match float32 at any length and offset, and write nothing outside', (_, newArena) => {
  const arena = newArena(1024);
  const kernels = vectorKernels(arena);
  const arrays = [0, 1, 2].map(() => arena.floats(80));
  const cases = [
    [(a, b, c) => kernels.sum(a, [b, a, c]), (a, b, c) => fround(b + a) + c],
    [(a, b) => kernels.sum(a, [b]), (_, b) => b],
    [(a) => kernels.sum(a, []), () => 0],
    [(a) => kernels.scale(a, 0.3), (a) => a * fround(0.3)],
    [(a, b) => kernels.multiply(a, b), (a, b) => a * b],
    [(a, b) => kernels.blend(a, b, 0.75), (a, b) => b + fround(fround(a - b) * 0.75)],
    [(a, b) => kernels.blend(a, b, 0), (_, b) => b],
  ];
  const property = fc.property(fc.constantFrom(...cases), fc.nat(70), fc.nat(9), ([run, formula], length, start) => {
    for (const [which, array] of arrays.entries())
      array.set(array.map((_, index) => Math.tan(index + 100 * which + 1)));
    const inside = (index) => index >= start && index < start + length;
    const expected = arrays[0].map((a, index) => (inside(index) ? formula(a, arrays[1][index], arrays[2][index]) : a));
    run(...arrays.map((array) => array.subarray(start, start + length)));
    expect(arrays[0]).toEqual(expected);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('an array of another length or from other memory is refused', () => {
  const arena = new WasmArena(64);
  expect(() => vectorKernels(arena).multiply(arena.floats(2), arena.floats(3))).toThrow(/one length, not 2, 3/);
  expect(() => vectorKernels(arena).scale(new Float32Array(2), 1)).toThrow(/outside its arena/);
});

test.each(arenas)('on %s, every bfloat16 survives a round trip, and the rest round to nearest even', (_, newArena) => {
  const arena = newArena(2 ** 18);
  const kernels = vectorKernels(arena);
  const floats = arena.floats(65_536);
  const bits = new Uint32Array(floats.buffer, floats.byteOffset, floats.length);
  const halves = arena.uint16s(65_536);
  // The first cut is too short for a vector, and leaves the second unaligned with a tail.
  const inTwoCuts = (run) => [[0, 3], [3]].map((range) => run(halves.subarray(...range), floats.subarray(...range)));
  for (const low of [0, 1, 0x7fff, 0x8000, 0x8001, 0xffff]) {
    bits.set(bits.map((_, high) => high * 65_536 + low));
    const wasNaN = Array.from(floats, Number.isNaN);
    inTwoCuts((half, float) => kernels.toBfloat16(half, float));
    floats.fill(1);
    inTwoCuts((half, float) => kernels.fromBfloat16(float, half));
    const isWrong = (word, high) => {
      const roundsUp = low > 0x8000 || (low === 0x8000 && high % 2 === 1);
      return wasNaN[high] ? !Number.isNaN(floats[high]) : word !== (high + Number(roundsUp)) * 65_536;
    };
    expect(bits.findIndex(isWrong)).toBe(-1);
  }
});
