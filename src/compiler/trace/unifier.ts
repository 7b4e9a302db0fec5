/** Generalises a shape, an offset or a constant from its values in two traces to any number of rows. */

import { Builder, scalar } from '../../plan/builder.ts';
import { describeOrigin } from '../../plan/describe.ts';
import type { AxisOffset } from '../../plan/operators.ts';
import { type ConstantData, type DType, type Shape, sameShape, type Value } from '../../plan/plan.ts';
import { shapeAcross } from '../../plan/shapes.ts';
import { NotCompilable } from '../lowerings/lowering.ts';

export interface Observed {
  readonly rows: number;
  /** The values of the node outputs that were evaluated. */
  readonly computed: ReadonlyMap<Value, ConstantData>;
}

export const CHANGING_NUMBERS =
  'computes numbers in JavaScript whose values change from call to call, or with the number of rows';

/** A larger constant of one repeated number is expanded at run time instead of being stored in the plan. */
const MAX_FILLED_LITERAL = 4096;

const bytesOf = (data: ConstantData): Buffer => Buffer.from(data.buffer, data.byteOffset, data.byteLength);
const sameElements = (a: ConstantData, b: ConstantData): boolean => bytesOf(a).equals(bytesOf(b));
const isUniform = (data: ConstantData): boolean => sameElements(data.subarray(1), data.subarray(0, -1));

export class Unifier {
  readonly builder = new Builder();
  readonly #traces: readonly [Observed, Observed];
  readonly #rows: readonly number[];

  constructor(first: Observed, second: Observed) {
    this.#traces = [first, second];
    this.#rows = [first.rows, second.rows];
  }

  refuse(what: string): never {
    throw new NotCompilable(`${describeOrigin(this.builder.origin)} ${what}`);
  }

  shape(a: Shape, b: Shape): Shape {
    return (
      shapeAcross([a, b], this.#rows) ??
      this.refuse(
        `makes a tensor of shape [${a}] from ${this.#rows[0]} rows and [${b}] from ${this.#rows[1]}, which is not in proportion to the number of rows`,
      )
    );
  }

  axisOffset(x: number, y: number): AxisOffset {
    const [few, more] = this.#rows;
    const perRow = (y - x) / (more - few);
    return Number.isInteger(perRow) ? { fixed: x - few * perRow, perRow } : this.refuse(CHANGING_NUMBERS);
  }

  scalar(x: number, y: number, dtype: DType): Value {
    return this.#number(x, y, dtype)?.() ?? this.refuse(CHANGING_NUMBERS);
  }

  /** If both traces evaluated a value, returns a function that emits it without the nodes that computed it. */
  literal(a: Value, b: Value): (() => Value) | undefined {
    const [x, y] = [a, b].map((value, i) => value.data ?? this.#traces[i].computed.get(value));
    if (!x || !y) return undefined;
    const { dtype } = a;
    const isSame = sameShape(a.shape, b.shape) && sameElements(x, y);
    const isFill = x.length > 0 && isUniform(x) && isUniform(y);
    if (isSame && !(isFill && x.length > MAX_FILLED_LITERAL)) {
      return () => ({ dtype, shape: a.shape, data: x });
    }
    const sequence = this.#rangeOrIdentity(a, x, b, y);
    if (sequence) return sequence;
    const element = isFill ? this.#number(x[0], y[0], dtype) : undefined;
    if (!element) return undefined;
    return () => (a.shape.length === 0 ? element() : this.builder.expand(element(), this.shape(a.shape, b.shape)));
  }

  /** Recognises `tf.range(0, rows)` and `tf.eye(rows)`, which some losses use to pair each row with itself. */
  #rangeOrIdentity(a: Value, x: ConstantData, other: Value, y: ConstantData): (() => Value) | undefined {
    const b = this.builder;
    const shape = shapeAcross([a.shape, other.shape], this.#rows);
    if (!shape || shape[0] >= 0 || shape.some((length) => length !== shape[0])) return undefined;
    const matches = (expected: (i: number, side: number) => number): boolean =>
      [x, y].every((data, trace) =>
        [...data].every((element, i) => element === expected(i, [a, other][trace].shape[0])),
      );
    const range = (): Value => b.range(shape[0]);
    if (shape.length === 1 && matches((i) => i)) return () => b.cast(range(), a.dtype);
    if (shape.length !== 2 || !matches((i, side) => Number(i % (side + 1) === 0))) return undefined;
    return () => b.cast(b.map('Equal', b.reshape(range(), [shape[0], 1]), range()), a.dtype);
  }

  /** Means and variances divide by numbers of the form `factor * rows ** power`, or by `factor * rows + offset`. */
  #number(x: number, y: number, dtype: DType): (() => Value) | undefined {
    if (Object.is(x, y)) return () => scalar(x, dtype);
    const b = this.builder;
    const [few, more] = this.#rows;
    const sized = (fixed: number, perRow: number): Value => b.map('Add', b.map('Mul', b.rowCount(), perRow), fixed);
    const slope = (y - x) / (more - few);
    if (Number.isInteger(x) && Number.isInteger(slope) && x === few * slope)
      return () => b.cast(sized(0, slope), dtype);
    const power = [1, -1, 2, -2, 0.5, -0.5].find((p) => Math.abs((x * (more / few) ** p) / y - 1) < 3e-7);
    if (power === undefined) {
      const offset = x - few * slope;
      return Number.isInteger(slope) && offset === -Math.sign(slope)
        ? () => b.cast(sized(offset, slope), dtype)
        : undefined;
    }
    return () => b.cast(b.map('Mul', b.map('Pow', b.rowCount(), power), x / few ** power), dtype);
  }
}
