/** Arithmetic on the 16 lanes of registers, each given by the place of its first lane. */
import * as state from './state.ts';

// Vitest makes each use of an import a call to a getter, which is too slow for these loops.
const { cpu, doubles, floats, ints, LANES } = state;

const SMALLEST = 2 ** -126;
/** A result is tiny if it is below the smallest normal float even after rounding to 24 bits. */
const TINY = SMALLEST * (1 - 2 ** -25);
const SMALLEST_DOUBLE = 2 ** -1022;

const flushed = (value: number, limit: number): number => (Math.abs(value) < limit ? value * 0 : value);
const operandLimit = (): number => (cpu.zeroesOperands ? SMALLEST : 0);
const resultLimit = (): number => (cpu.zeroesResults ? TINY : 0);

function errorOfSum(a: number, b: number): number {
  const sum = a + b;
  const fromB = sum - a;
  return a - (sum - fromB) + (b - fromB);
}

/** Adds an exact product, so that rounding the result to a float is the only rounding. */
function fusedSum(product: number, addend: number): number {
  const sum = product + addend;
  // Rounding the sum twice goes wrong only if the first time lands halfway between two floats.
  const mirrored = sum + (sum - Math.fround(sum));
  if (mirrored === sum || Math.fround(mirrored) !== mirrored) return sum;
  return sum + Math.sign(errorOfSum(product, addend)) * Math.abs(sum) * 2 ** -52;
}

export function multiplyAddFloats(out: number, a: number, b: number): void {
  const least = operandLimit();
  const tiny = resultLimit();
  for (let lane = 0; lane < LANES; lane++) {
    const product = flushed(floats[a + lane], least) * flushed(floats[b + lane], least);
    floats[out + lane] = flushed(fusedSum(product, flushed(floats[out + lane], least)), tiny);
  }
}

/** `multiplyAdd` of one lane, with subnormal operands and results taken as zero whatever MXCSR says. */
export function flushingMultiplyAdd(a: number, b: number, addend: number): number {
  return Math.fround(flushed(fusedSum(flushed(a, SMALLEST) * flushed(b, SMALLEST), flushed(addend, SMALLEST)), TINY));
}

/** Veltkamp's split, into two parts whose products are exact. */
function halvesOf(value: number): [number, number] {
  const scaled = value * (2 ** 27 + 1);
  const high = scaled - (scaled - value);
  return [high, value - high];
}

/** By Boldo and Melquiond's method, which rounds the small terms to odd. It holds far from overflow and underflow. */
function fusedDouble(a: number, b: number, addend: number): number {
  const product = a * b;
  if ((Math.fround(a) === a && Math.fround(b) === b) || !Number.isFinite(product + addend)) return product + addend;
  const [[aHigh, aLow], [bHigh, bLow]] = [halvesOf(a), halvesOf(b)];
  const productError = aHigh * bHigh - product + aHigh * bLow + aLow * bHigh + aLow * bLow;
  const sumError = errorOfSum(product, addend);
  const small = Float64Array.of(productError + sumError);
  const bits = new BigInt64Array(small.buffer);
  const lost = errorOfSum(productError, sumError);
  if (lost !== 0 && bits[0] % 2n === 0n) bits[0] += lost > 0 === small[0] > 0 ? 1n : -1n;
  return product + addend + small[0];
}

export function multiplyAddDoubles(out: number, a: number, b: number): void {
  const read = (place: number): number => flushed(doubles[place], cpu.zeroesOperands ? SMALLEST_DOUBLE : 0);
  for (let lane = 0; lane < LANES / 2; lane++) {
    const sum = fusedDouble(read(a / 2 + lane), read(b / 2 + lane), read(out / 2 + lane));
    doubles[out / 2 + lane] = flushed(sum, cpu.zeroesResults ? SMALLEST_DOUBLE : 0);
  }
}

export const ON_FLOATS = new Set(['Vaddps', 'Vsubps', 'Vmulps', 'Vdivps', 'Vminps', 'Vmaxps']);

// One loop with a switch runs several times as fast as a loop that calls a function for each lane.
export function combineFloats(mnemonic: string, out: number, a: number, b: number): void {
  const least = operandLimit();
  const tiny = resultLimit();
  for (let lane = 0; lane < LANES; lane++) {
    const x = flushed(floats[a + lane], least);
    const y = flushed(floats[b + lane], least);
    if (mnemonic === 'Vaddps') floats[out + lane] = flushed(x + y, tiny);
    else if (mnemonic === 'Vmulps') floats[out + lane] = flushed(x * y, tiny);
    else if (mnemonic === 'Vsubps') floats[out + lane] = flushed(x - y, tiny);
    else if (mnemonic === 'Vdivps') floats[out + lane] = flushed(x / y, tiny);
    else if (Number.isNaN(y)) ints[out + lane] = ints[b + lane];
    else floats[out + lane] = (mnemonic === 'Vminps' ? x < y : x > y) ? x : y;
  }
}

export const ON_INTS = new Set([
  ...['Vandps', 'Vandnps', 'Vorps', 'Vxorps'],
  ...['Vpaddd', 'Vpsubd', 'Vpmulld', 'Vpminsd', 'Vpmaxsd'],
]);

export function combineInts(mnemonic: string, out: number, a: number, b: number): void {
  for (let lane = 0; lane < LANES; lane++) {
    const x = ints[a + lane];
    const y = ints[b + lane];
    if (mnemonic === 'Vandps') ints[out + lane] = x & y;
    else if (mnemonic === 'Vandnps') ints[out + lane] = ~x & y;
    else if (mnemonic === 'Vorps') ints[out + lane] = x | y;
    else if (mnemonic === 'Vxorps') ints[out + lane] = x ^ y;
    else if (mnemonic === 'Vpaddd') ints[out + lane] = x + y;
    else if (mnemonic === 'Vpsubd') ints[out + lane] = x - y;
    else if (mnemonic === 'Vpmulld') ints[out + lane] = Math.imul(x, y);
    else ints[out + lane] = mnemonic === 'Vpminsd' ? Math.min(x, y) : Math.max(x, y);
  }
}

/** The bits of the three operands, with the destination's highest, are an index into the table. */
export function ternaryLogic(table: number, out: number, a: number, b: number): void {
  for (let lane = 0; lane < LANES; lane++) {
    const x = ints[out + lane];
    const y = ints[a + lane];
    const z = ints[b + lane];
    let result = 0;
    for (let row = 0; row < 8; row++) {
      if ((table >> row) & 1) result |= (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
    }
    ints[out + lane] = result;
  }
}

/** A float as an instruction reads it. */
export const floatAt = (place: number): number => flushed(floats[place], operandLimit());

function roundToEven(value: number): number {
  const up = Math.round(value);
  return up - value === 0.5 && up % 2 !== 0 ? up - 1 : up;
}

/** By the lowest two bits of an immediate. */
export const ROUNDINGS = [roundToEven, Math.floor, Math.ceil, Math.trunc];

/** By the lowest four bits of an immediate. The fifth says only which NaNs signal. */
export const PREDICATES: readonly ((x: number, y: number) => boolean)[] = [
  (x, y) => x === y,
  (x, y) => x < y,
  (x, y) => x <= y,
];
