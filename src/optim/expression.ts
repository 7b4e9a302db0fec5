/**
 * Elementwise expressions over several arrays. The builders fold constants, so a rule that is written once drops the
 * terms of any setting that is zero, and compiles to a cheaper loop for a zero gradient.
 */

/** What a scalar may depend on. */
export interface StepContext {
  /** The learning rate of this update. */
  readonly rate: number;
  /** The number of this update, from 1. */
  readonly t: number;
  /** What the gradient is multiplied by to meet `clipNorm`. */
  readonly clipScale: number;
  /** The norms that the rule asked for, each over the whole weight. */
  readonly norms: readonly number[];
}

export type Operator =
  'add' | 'sub' | 'mul' | 'div' | 'min' | 'max' | 'abs' | 'sqrt' | 'pow' | 'less' | 'where' | 'unless';

/** A number is a constant. Scalars are computed from `Context` once per kernel call, in float64. */
export type Formula<Context = StepContext> =
  | number
  | { readonly kind: 'array'; readonly index: number }
  | { readonly kind: 'scalar'; readonly at: (context: Context) => number }
  | { readonly kind: Operator; readonly operands: readonly Formula<Context>[] };

const apply = <C>(kind: Operator, ...operands: Formula<C>[]): Formula<C> => ({ kind, operands });

export const array = <C = StepContext>(index: number): Formula<C> => ({ kind: 'array', index });
export const perStep = <C = StepContext>(at: (context: C) => number): Formula<C> => ({ kind: 'scalar', at });

export function add<C>(a: Formula<C>, b: Formula<C>): Formula<C> {
  if (a === 0) return b;
  return b === 0 ? a : apply('add', a, b);
}

export const sub = <C>(a: Formula<C>, b: Formula<C>): Formula<C> => (b === 0 ? a : apply('sub', a, b));

export function mul<C>(a: Formula<C>, b: Formula<C>): Formula<C> {
  if (a === 0 || b === 0) return 0;
  if (a === 1) return b;
  return b === 1 ? a : apply('mul', a, b);
}

/** The divisor must be above zero, since a zero dividend folds to zero. */
export const div = <C>(a: Formula<C>, b: Formula<C>): Formula<C> => (a === 0 ? 0 : apply('div', a, b));
export const square = <C>(a: Formula<C>): Formula<C> => mul(a, a);
export const sqrt = <C>(a: Formula<C>): Formula<C> => (a === 0 ? 0 : apply('sqrt', a));
export const absolute = <C>(a: Formula<C>): Formula<C> => (a === 0 ? 0 : apply('abs', a));

/** A NaN in `a` is kept. */
export const max = <C>(a: Formula<C>, b: Formula<C>): Formula<C> => apply('max', a, b);

/** A NaN in `a` is kept, so that clipping never hides a broken gradient. */
export function clamped<C>(a: Formula<C>, low: number, high: number): Formula<C> {
  return typeof a === 'number' ? Math.min(Math.max(a, low), high) : apply('min', max(a, low), high);
}

/** SIMD has no power instruction, so exponents other than 0, ½ and 1 need a slow call for each value. */
export function power<C>(a: Formula<C>, exponent: number): Formula<C> {
  if (exponent === 0) return 1;
  if (exponent === 1) return a;
  return exponent === 0.5 ? sqrt(a) : apply('pow', a, exponent);
}

/** A condition for `where` and `zeroWhere`. */
export const less = <C>(a: Formula<C>, b: Formula<C>): Formula<C> => apply('less', a, b);
export const where = <C>(condition: Formula<C>, a: Formula<C>, b: Formula<C>): Formula<C> =>
  apply('where', a, b, condition);
export const zeroWhere = <C>(condition: Formula<C>, a: Formula<C>): Formula<C> =>
  a === 0 ? 0 : apply('unless', a, condition);

/** A moving average after one more value. */
export function average<C>(previous: Formula<C>, value: Formula<C>, decay: number): Formula<C> {
  return add(mul(previous, decay), mul(value, 1 - decay));
}
