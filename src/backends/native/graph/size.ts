/** Strides, offsets and sizes depend on the number of rows, which is known only when a step runs. */
import { type Shape, sameShape } from '../../../plan/plan.ts';

/** A polynomial in the rows, lowest power first and without trailing zeros. */
export type Size = readonly number[];

export const ZERO: Size = [];
export const ONE: Size = [1];

function trimmed(terms: number[]): Size {
  while (terms.at(-1) === 0) terms.pop();
  return terms;
}

export const sizeFrom = (...terms: number[]): Size => trimmed(terms);
/** From a plan's length, where `-k` stands for k times the rows. */
export const sizeOfLength = (length: number): Size => (length < 0 ? [0, -length] : sizeFrom(length));
export const isFixed = (size: Size): boolean => size.length <= 1;
export const fixedPart = (size: Size): number => size[0] ?? 0;
export const equal: (a: Size, b: Size) => boolean = sameShape;
export const valueAt = (size: Size, rows: number): number => size.reduceRight((sum, term) => sum * rows + term, 0);

export function plus(a: Size, b: Size): Size {
  return trimmed((a.length > b.length ? a : b).map((_, power) => (a[power] ?? 0) + (b[power] ?? 0)));
}

export function times(a: Size, b: Size): Size {
  const terms = new Array<number>(Math.max(0, a.length + b.length - 1)).fill(0);
  for (let i = 0; i < a.length; i++) for (let j = 0; j < b.length; j++) terms[i + j] += a[i] * b[j];
  return trimmed(terms);
}

export const scaled = (size: Size, factor: number): Size => times(size, sizeFrom(factor));
export const timesLength = (size: Size, length: number): Size => times(size, sizeOfLength(length));
export const elementsOf = (shape: Shape): Size => shape.reduce(timesLength, ONE);

/** Divides a one-term size by a length. Undefined unless the quotient is an integer for every row count. */
export function overLength(size: Size, length: number): Size | undefined {
  const terms = size.slice(length < 0 ? 1 : 0).map((term) => term / Math.abs(length));
  return terms.length > 0 && terms.every(Number.isInteger) ? terms : undefined;
}

export function rowMajor(shape: Shape): Size[] {
  return shape.map((_, axis) => elementsOf(shape.slice(axis + 1)));
}
