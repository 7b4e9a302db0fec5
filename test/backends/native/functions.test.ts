import { describe, expect, test } from 'vitest';
import { FUNCTIONS } from '../../../src/backends/native/vector/functions.ts';
import { mapLanes, seeded } from './harness.ts';
import { processors } from './processors.ts';

const SAMPLES = 10_000;
const SMALLEST = 2 ** -126;
const LARGEST = 3.4028234663852886e38;
const withNegatives = (values: number[]): number[] => values.flatMap((value) => [value, -value]);
const SPECIALS = withNegatives([
  ...[0, SMALLEST, 1e-30, 1e-8, 0.5, 1 - 2 ** -24, 1, 1 + 2 ** -23, 2, 2.5, 3, 4, Math.PI / 2, Math.PI, 20],
  ...[86.9, 87.4, 88.72283, 88.72284, 89.41598, 89.41599, 104, 2 ** 23 + 1, 2 ** 24, 2 ** 31, 1e30, LARGEST],
  ...[Infinity, NaN],
]);

/** By a series whose terms all have one sign, so that nothing cancels. */
function erf(x: number): number {
  if (Math.abs(x) > 6) return Math.sign(x);
  let [sum, term] = [x, x];
  for (let n = 1; n < 150; n++) {
    term *= (2 * x * x) / (2 * n + 1);
    sum += term;
  }
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

type Tolerance = (exact: number) => number;
const ulps =
  (count: number): Tolerance =>
  (exact) =>
    count * 2 ** (Math.floor(Math.log2(Math.abs(exact))) - 23);
const MILLIONTH: Tolerance = (exact) => 1e-6 * Math.abs(exact);
const LARGEST_ANGLE = 5e6;

type Unary = Exclude<keyof typeof FUNCTIONS, 'Pow' | 'PowInt' | 'ModInt'>;
const ORACLES: Record<Unary, { exact: (x: number) => number; within?: Tolerance; upTo?: number }> = {
  Exp: { exact: Math.exp, within: ulps(3) },
  Log: { exact: Math.log, within: ulps(3) },
  Tanh: { exact: Math.tanh, within: ulps(3) },
  Erf: { exact: erf, within: ulps(3) },
  Sigmoid: { exact: (x) => 1 / (1 + Math.exp(-x)), within: ulps(4) },
  Softplus: { exact: (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x))) },
  Elu: { exact: (x) => (x < 0 ? Math.expm1(x) : x) },
  Selu: { exact: (x) => 1.0507009873554805 * (x < 0 ? 1.6732632423543772 * Math.expm1(x) : x) },
  Sin: { exact: Math.sin, upTo: LARGEST_ANGLE },
  Cos: { exact: Math.cos, upTo: LARGEST_ANGLE },
  Tan: { exact: Math.tan, upTo: LARGEST_ANGLE },
  Asin: { exact: Math.asin },
  Acos: { exact: Math.acos },
  Atan: { exact: Math.atan },
  Sinh: { exact: Math.sinh },
  Cosh: { exact: Math.cosh },
  Asinh: { exact: Math.asinh },
  Acosh: { exact: Math.acosh },
  Atanh: { exact: Math.atanh },
};

function isClose(actual: number, exact: number, within: Tolerance): boolean {
  const rounded = Math.fround(exact);
  if (!Number.isFinite(rounded) || exact === 0) return Object.is(actual, rounded);
  // The exponential underflows half a binade early.
  if (Math.abs(exact) < 1.42 * SMALLEST && actual === 0) return true;
  return Math.abs(actual - exact) <= within(exact);
}

/** Values of every magnitude, and more of them where the functions bend. */
function samples(seed: number): number[] {
  const random = seeded(seed);
  const sizes = [
    () => 2 ** (254 * random() - 126),
    () => 2 ** (40 * random() - 16),
    () => 100 * random(),
    () => 5 * random(),
    () => 1 + (random() - 0.5) * 2 ** (-20 * random()),
    random,
  ];
  return Array.from({ length: SAMPLES }, (_, place) => sizes[place % sizes.length]() * (random() < 0.5 ? -1 : 1));
}

const pairsOf = (values: number[]): number[][] => values.flatMap((a) => values.map((b) => [a, b]));

function powAsInC(x: number, y: number): number {
  return x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y;
}

function powInt(base: number, exponent: number): number {
  if (exponent < 0) return Math.abs(base) === 1 ? base ** (exponent % 2) : 0;
  if (exponent === 0) return 1;
  return Math.imul(powInt(Math.imul(base, base), exponent >> 1), exponent % 2 === 1 ? base : 1);
}

const modInt = (a: number, b: number): number => (((a % b) + b) % b) | 0;

describe.each(processors)('$instructionSet.name', (processor) => {
  test.each(Object.keys(ORACLES) as Unary[])('%s follows float64', (name) => {
    const { exact, within = MILLIONTH, upTo = Infinity } = ORACLES[name];
    const inputs = Float32Array.from([...SPECIALS, ...samples(1)]);
    const outputs = mapLanes(processor, FUNCTIONS[name], inputs);
    const misses = [...inputs]
      .map((x, place) => ({ x, actual: outputs[place], exact: exact(x) }))
      .filter(({ x }) => !(Number.isFinite(x) && Math.abs(x) > upTo))
      .filter((result) => !isClose(result.actual, result.exact, within));
    expect(misses.slice(0, 5)).toEqual([]);
  });

  test.each(['Sin', 'Cos'] as const)('%s of any finite angle is between -1 and 1', (name) => {
    const outputs = mapLanes(processor, FUNCTIONS[name], Float32Array.from([LARGEST, ...samples(2)]));
    expect(outputs.every((value) => Math.abs(value) <= 1)).toBe(true);
  });

  test('Pow follows float64, with the special cases of C', () => {
    const random = seeded(3);
    const pairs = [
      ...pairsOf(SPECIALS.filter((value) => Math.abs(value) !== LARGEST)),
      // These exponents spread the results over all floats, and a little beyond.
      ...samples(4).map((x) => [Math.abs(x), (190 * random() - 95) / Math.log(Math.abs(x))]),
      ...samples(5).map((x) => [x, Math.round(20 * random() - 10)]),
    ];
    const [xs, ys] = [0, 1].map((side) => Float32Array.from(pairs, (pair) => pair[side]));
    const outputs = mapLanes(processor, FUNCTIONS.Pow, xs, ys);
    const misses = [...xs]
      .map((x, place) => ({ x, y: ys[place], actual: outputs[place], exact: powAsInC(x, ys[place]) }))
      .filter(({ actual, exact }) => !isClose(actual, exact, MILLIONTH));
    expect(misses.slice(0, 5)).toEqual([]);
  });

  test.each([
    ['PowInt', powInt],
    ['ModInt', modInt],
  ] as const)('%s is exact', (name, exact) => {
    const random = seeded(6);
    const integer = (): number => (random() * 2 ** 32) >> (32 * random());
    const pairs = [
      ...pairsOf(withNegatives([0, 1, 2, 3, 7, 31, 32, 2 ** 24 + 1, 2 ** 30, 2 ** 31 - 2, 2 ** 31 - 1, 2 ** 31])),
      ...Array.from({ length: SAMPLES }, () => [integer(), integer()]),
    ];
    const [as, bs] = [0, 1].map((side) => Int32Array.from(pairs, (pair) => pair[side]));
    const outputs = mapLanes(processor, FUNCTIONS[name], as, bs);
    const misses = [...as]
      .map((a, place) => ({ a, b: bs[place], actual: outputs[place], exact: exact(a, bs[place]) }))
      .filter((result) => result.actual !== result.exact);
    expect(misses.slice(0, 5)).toEqual([]);
  });
});
