/** The instructions on 16-bit halves of lanes, after Intel's manual. None of them consults MXCSR. */
import * as arithmetic from './arithmetic.ts';
import * as state from './state.ts';

// Vitest makes each use of an import a call to a getter, which is too slow for these loops.
const { floats, ints, LANES, RESULT_VECTOR } = state;
const { flushingMultiplyAdd } = arithmetic;

const shorts = new Uint16Array(ints.buffer, ints.byteOffset, 2 * ints.length);
const QUIET = 0x40;
/** The operands of one lane, in the order in which their NaNs win. */
const termBits = new Int32Array(5);
const terms = new Float32Array(termBits.buffer);

function toBfloat16(bits: number): number {
  if ((bits & 0x7f800000) === 0) return (bits >>> 16) & 0x8000;
  if ((bits & 0x7fffffff) > 0x7f800000) return (bits >>> 16) | QUIET;
  return (bits + 0x7fff + ((bits >>> 16) & 1)) >>> 16;
}

/** The last operand fills the lower half of the result. */
export function convertToBfloat16(out: number, a: number, b: number): void {
  for (let lane = 0; lane < LANES; lane++) {
    shorts[2 * RESULT_VECTOR + lane] = toBfloat16(ints[b + lane]);
    shorts[2 * RESULT_VECTOR + LANES + lane] = toBfloat16(ints[a + lane]);
  }
  ints.copyWithin(out, RESULT_VECTOR, RESULT_VECTOR + LANES);
}

export function permuteWords(out: number, places: number, values: number): void {
  for (let word = 0; word < 2 * LANES; word++) {
    shorts[2 * RESULT_VECTOR + word] = shorts[2 * values + (shorts[2 * places + word] & 31)];
  }
  ints.copyWithin(out, RESULT_VECTOR, RESULT_VECTOR + LANES);
}

/** The high halves are added first, and each of the two sums is rounded. */
export function dotPairs(out: number, a: number, b: number): void {
  for (let lane = 0; lane < LANES; lane++) {
    termBits[0] = ints[a + lane] << 16;
    termBits[1] = ints[b + lane] << 16;
    termBits[2] = ints[a + lane] & 0xffff0000;
    termBits[3] = ints[b + lane] & 0xffff0000;
    termBits[4] = ints[out + lane];
    const sum = flushingMultiplyAdd(terms[0], terms[1], flushingMultiplyAdd(terms[2], terms[3], terms[4]));
    if (!Number.isNaN(sum)) floats[out + lane] = sum;
    else ints[out + lane] = (termBits[terms.findIndex(Number.isNaN)] ?? 0xff800000) | (QUIET << 16);
  }
}
