/**
 * The matrices of Winograd's minimal filtering (Lavin and Gray, 2016), by the Toom-Cook construction. With n points, a
 * tile of n - taps + 1 results takes n products: results = Aᵀ((G filter) ⊙ (Bᵀ values)).
 */
import { apply, type Expr } from '../graph/kernel.ts';

/** The points are zero, infinity, and each of these with its negative. Points near 1 keep rounding errors small. */
const POSITIVE_POINTS = { 6: [0.625, 1.5], 8: [0.5, 1, 2] };

export type PointCount = keyof typeof POSITIVE_POINTS;

/** One row for zero, infinity and each positive point. A negative point's row has the odd entries negated. */
type Matrix = readonly (readonly number[])[];

export interface Matrices {
  readonly values: Matrix;
  readonly filter: Matrix;
  readonly results: Matrix;
}

/** The coefficients, lowest power first, of the polynomial with these roots. */
function withRoots(roots: readonly number[]): number[] {
  let terms = [1];
  for (const root of roots) terms = [0, ...terms].map((term, power) => term - root * (terms[power] ?? 0));
  return terms;
}

export function matricesOf(count: PointCount, taps: number): Matrices {
  const positive = POSITIVE_POINTS[count];
  const finite = [0, ...positive.flatMap((point) => [point, -point])];
  const points = [0, Infinity, ...positive];
  const others = (point: number): number[] => finite.filter((other) => other !== point);
  const powers = (point: number, length: number): number[] =>
    Array.from({ length }, (_, power) => (point === Infinity ? Number(power === length - 1) : point ** power));
  const scaleAt = (point: number): number =>
    point === Infinity ? 1 : others(point).reduce((product, other) => product * (point - other), 1);
  return {
    values: points.map((point) => [...withRoots(others(point)), 0].slice(0, count)),
    filter: points.map((point) => powers(point, taps).map((power) => power / scaleAt(point))),
    results: points.map((point) => powers(point, count - taps + 1)),
  };
}

function weightedSum(terms: readonly (readonly [weight: number, value: Expr])[]): Expr {
  // A weight of 1 goes first, where it needs no instruction.
  const [[weight, first], ...rest] = terms
    .filter(([weight]) => weight !== 0)
    .toSorted(([a], [b]) => Number(b === 1) - Number(a === 1));
  return rest.reduce(
    (sum, [weight, value]) => (weight === 1 ? apply('add', sum, value) : apply('multiplyAdd', value, weight, sum)),
    weight === 1 ? first : apply('mul', first, weight),
  );
}

/** The matrix times `values`: one value for each point. */
export function toPoints([zero, infinity, ...positive]: Matrix, values: readonly Expr[]): Expr[] {
  const along = (row: readonly number[], parity?: number): Expr =>
    weightedSum(values.map((value, place) => [parity === undefined || place % 2 === parity ? row[place] : 0, value]));
  const pairs = positive.flatMap((row) => {
    const [even, odd] = [along(row, 0), along(row, 1)];
    return [apply('add', even, odd), apply('sub', even, odd)];
  });
  return [along(zero), along(infinity), ...pairs];
}

/** The matrix's transpose times one value for each point. */
export function fromPoints(matrix: Matrix, [zero, infinity, ...pairs]: readonly Expr[]): Expr[] {
  const byParity = (['add', 'sub'] as const).map((op) => [
    zero,
    infinity,
    ...matrix.slice(2).map((_, pair) => apply(op, pairs[2 * pair], pairs[2 * pair + 1])),
  ]);
  return matrix[0].map((_, place) => weightedSum(matrix.map((row, point) => [row[place], byParity[place % 2][point]])));
}
