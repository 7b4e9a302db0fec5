/**
 * Arithmetic on one value of each of several arrays. The builders fold what they can, so that a rule written once
 * sheds the terms of a setting that is zero, and becomes a cheaper loop when it is given a zero gradient.
 */

/** What a scalar may depend on. */
export interface Step {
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

/** A number is a constant. `Context` is what the scalars are computed from, once a call and in float64. */
export type Expr<Context = Step> =
  | number
  | { readonly kind: 'array'; readonly index: number }
  | { readonly kind: 'scalar'; readonly at: (context: Context) => number }
  | { readonly kind: Operator; readonly operands: readonly Expr<Context>[] };

const apply = <C>(kind: Operator, ...operands: Expr<C>[]): Expr<C> => ({ kind, operands });

export const array = <C = Step>(index: number): Expr<C> => ({ kind: 'array', index });
export const scalar = <C = Step>(at: (context: C) => number): Expr<C> => ({ kind: 'scalar', at });

export function add<C>(a: Expr<C>, b: Expr<C>): Expr<C> {
  if (a === 0) return b;
  return b === 0 ? a : apply('add', a, b);
}

export const sub = <C>(a: Expr<C>, b: Expr<C>): Expr<C> => (b === 0 ? a : apply('sub', a, b));

export function mul<C>(a: Expr<C>, b: Expr<C>): Expr<C> {
  if (a === 0 || b === 0) return 0;
  if (a === 1) return b;
  return b === 1 ? a : apply('mul', a, b);
}

/** The divisor must be above zero, since a zero dividend folds to zero. */
export const div = <C>(a: Expr<C>, b: Expr<C>): Expr<C> => (a === 0 ? 0 : apply('div', a, b));
export const square = <C>(a: Expr<C>): Expr<C> => mul(a, a);
export const sqrt = <C>(a: Expr<C>): Expr<C> => (a === 0 ? 0 : apply('sqrt', a));
export const abs = <C>(a: Expr<C>): Expr<C> => (a === 0 ? 0 : apply('abs', a));

/** A NaN in `a` is kept. */
export const max = <C>(a: Expr<C>, b: Expr<C>): Expr<C> => apply('max', a, b);

/** A NaN in `a` is kept, so that clipping never hides a broken gradient. */
export function clamp<C>(a: Expr<C>, low: number, high: number): Expr<C> {
  return typeof a === 'number' ? Math.min(Math.max(a, low), high) : apply('min', max(a, low), high);
}

/** SIMD has no power, so exponents other than 0, ½ and 1 call out for each value and are slow. */
export function pow<C>(a: Expr<C>, exponent: number): Expr<C> {
  if (exponent === 0) return 1;
  if (exponent === 1) return a;
  return exponent === 0.5 ? sqrt(a) : apply('pow', a, exponent);
}

/** A condition for `where` and `zeroWhere`. */
export const less = <C>(a: Expr<C>, b: Expr<C>): Expr<C> => apply('less', a, b);
export const where = <C>(condition: Expr<C>, a: Expr<C>, b: Expr<C>): Expr<C> => apply('where', a, b, condition);
export const zeroWhere = <C>(condition: Expr<C>, a: Expr<C>): Expr<C> => (a === 0 ? 0 : apply('unless', a, condition));

/** A moving average after one more value. */
export function average<C>(previous: Expr<C>, value: Expr<C>, decay: number): Expr<C> {
  return add(mul(previous, decay), mul(value, 1 - decay));
}
