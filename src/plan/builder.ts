import {
  type AttributesByOp,
  type AxisOffset,
  type ElementwiseOp,
  type Op,
  PREDICATES,
  type ReductionOp,
} from './operators.ts';
import type { BackendAttributes, BackendNode, DType, Node, Shape, Value } from './plan.ts';

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
const GIVES_BOOL: ReadonlySet<Op> = new Set(PREDICATES);

export function constant(values: ArrayLike<number>, shape: Shape, dtype: DType = 'float32'): Value {
  return { dtype, shape, data: new ARRAYS[dtype](values) };
}

export function scalar(value: number, dtype: DType = 'float32'): Value {
  return constant([value], [], dtype);
}

/** A length as an offset from the start of an axis. A negative length grows with the rows. */
export function placeAfter(length: number): AxisOffset {
  return { fixed: Math.max(length, 0), perRow: Math.max(-length, 0) };
}

export function broadcastShapes(...shapes: Shape[]): number[] {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  return Array.from({ length: rank }, (_, axis) => {
    const stretched = shapes.map((shape) => shape[axis - rank + shape.length] ?? 1).filter((length) => length !== 1);
    if (stretched.some((length) => length !== stretched[0])) {
      throw new Error(`Operands could not be broadcast together with shapes ${shapes.join(' and ')}.`);
    }
    return stretched[0] ?? 1;
  });
}

export type AttributesOf<O> = O extends Op ? AttributesByOp[O] : BackendAttributes;

/** Appends nodes and infers their shapes. It never simplifies, so equal calls give equal graphs at any row count. */
export class Builder<Extra extends BackendNode = never> {
  readonly nodes: (Node | Extra)[] = [];
  /** The layer name that each new node records. */
  origin: string | undefined;

  /** Any operator with one output. */
  emit<O extends Op | Extra['op']>(
    op: O,
    inputs: readonly Value[],
    shape: Shape,
    attributes: AttributesOf<O>,
    dtype: DType = inputs[0].dtype,
  ): Value {
    return this.emitMany(op, inputs, [{ dtype, shape }], attributes)[0];
  }

  /** Any operator, with outputs that the caller made. */
  emitMany<O extends Op | Extra['op']>(
    op: O,
    inputs: readonly Value[],
    outputs: Value[],
    attributes: AttributesOf<O>,
  ): Value[] {
    this.nodes.push({ op, inputs, outputs, attributes, origin: this.origin } as Node | Extra);
    return outputs;
  }

  /** An elementwise operator, with broadcasting. A number becomes a scalar of the other operands' type. */
  map(op: ElementwiseOp, ...operands: (Value | number)[]): Value {
    const typed = operands.slice(op === 'Where' ? 1 : 0).find((operand) => typeof operand !== 'number');
    const dtype = typed?.dtype ?? 'float32';
    const inputs = operands.map((operand) => (typeof operand === 'number' ? scalar(operand, dtype) : operand));
    const shape = broadcastShapes(...inputs.map((input) => input.shape));
    return this.emit(op, inputs, shape, {}, GIVES_BOOL.has(op) ? 'bool' : dtype);
  }

  cast(x: Value, dtype: DType): Value {
    return x.dtype === dtype ? x : this.emit('Cast', [x], x.shape, {}, dtype);
  }

  rowCount(): Value {
    return this.emit('RowCount', [], [], {}, 'float32');
  }

  /** The offset as an int32 scalar. */
  indexOf({ fixed, perRow }: AxisOffset): Value {
    if (perRow === 0) return scalar(fixed, 'int32');
    return this.map('Add', this.map('Mul', this.cast(this.rowCount(), 'int32'), perRow), fixed);
  }

  range(length: number): Value {
    return this.emit('Range', [], [length], {}, 'int32');
  }

  reshape(x: Value, shape: Shape): Value {
    return this.emit('Reshape', [x], shape, {});
  }

  expand(x: Value, shape: Shape): Value {
    return this.emit('Expand', [x], shape, {});
  }

  transpose(x: Value, perm: readonly number[]): Value {
    if (perm.every((from, to) => from === to)) return x;
    const shape = perm.map((axis) => x.shape[axis]);
    return this.emit('Transpose', [x], shape, { perm });
  }

  /** Axes count from 0. */
  reduce(op: ReductionOp, x: Value, axes: readonly number[], keepDims = false): Value {
    if (axes.length === 0) return x;
    const shape = x.shape.flatMap((length, axis) => (axes.includes(axis) ? (keepDims ? [1] : []) : [length]));
    return this.emit(op, [x], shape, { axes, keepDims });
  }

  concat(parts: readonly Value[], axis: number): Value {
    if (parts.length === 1) return parts[0];
    const length = parts.reduce((total, part) => total + part.shape[axis], 0);
    return this.emit('Concat', parts, parts[0].shape.with(axis, length), { axis });
  }

  split(x: Value, sizes: readonly number[], axis: number): Value[] {
    const parts = sizes.map((size) => ({ dtype: x.dtype, shape: x.shape.with(axis, size) }));
    return this.emitMany('Split', [x], parts, { axis });
  }

  slice(x: Value, begin: Shape, size: Shape, steps: readonly number[] = size.map(() => 1)): Value {
    return this.emit('Slice', [x], size, { starts: begin.map(placeAfter), steps });
  }

  pad(x: Value, before: readonly number[], after: readonly number[], fill = 0): Value {
    const shape = x.shape.map((length, axis) => before[axis] + length + after[axis]);
    return this.emit('Pad', [x], shape, { before, after, fill });
  }

  gather(x: Value, indices: Value, axis: number): Value {
    return this.emit('Gather', [x, indices], x.shape.toSpliced(axis, 1, ...indices.shape), { axis, batchDims: 0 });
  }

  /** The product of two matrices, plus a bias that broadcasts to it. */
  gemm(a: Value, b: Value, transposeA = false, transposeB = false, bias?: Value): Value {
    const shape = [a.shape[transposeA ? 1 : 0], b.shape[transposeB ? 0 : 1]];
    return this.emit('Gemm', bias ? [a, b, bias] : [a, b], shape, { transposeA, transposeB });
  }
}
