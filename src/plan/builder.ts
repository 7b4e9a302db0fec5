import type { Attributes, ConstantData, DType, Node, Shape, Value } from './plan.ts';

/** The codes of `TensorProto.DataType`. */
export const ONNX_TYPES: Readonly<Record<DType, number>> = { float32: 1, int32: 6, int64: 7, bool: 9 };

const PREDICATES = new Set(['Equal', 'Greater', 'GreaterOrEqual', 'Less', 'LessOrEqual', 'IsNaN', 'IsInf']);

export function constant(values: ArrayLike<number>, shape: Shape, dtype: DType = 'float32'): Value {
  const arrays = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };
  const data: ConstantData =
    dtype === 'int64' ? BigInt64Array.from(Array.from(values, BigInt)) : new arrays[dtype](values);
  return { dtype, shape, data };
}

export function scalar(value: number, dtype: DType = 'float32'): Value {
  return constant([value], [], dtype);
}

/** An int64 vector of plain numbers, such as axes. */
export function ints(values: readonly number[]): Value {
  return constant(values, [values.length], 'int64');
}

/** An int64 vector of lengths, in which negative ones grow with the rows. */
export function lengths(shape: Shape): Value {
  if (shape.every((length) => length >= 0)) return ints(shape);
  const fixed = shape.map((length) => Math.max(length, 0));
  const perRow = shape.map((length) => Math.max(-length, 0));
  return { dtype: 'int64', shape: [shape.length], sizes: { fixed, perRow } };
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

export interface EmitOptions {
  /** Default: that of the first input. */
  readonly dtype?: DType;
  readonly attributes?: Attributes;
  readonly domain?: string;
}

/** Appends nodes and works out their shapes. It never simplifies, so equal calls give equal structure at any row count. */
export class Builder {
  readonly nodes: Node[] = [];
  /** Stamped on each new node. */
  origin: string | undefined;

  /** Any operator with one output. */
  emit(op: string, inputs: readonly (Value | undefined)[], shape: Shape, options: EmitOptions = {}): Value {
    const output = { dtype: options.dtype ?? inputs[0]?.dtype ?? 'float32', shape };
    this.emitMany(op, inputs, [output], options);
    return output;
  }

  /** Any operator, with outputs that the caller made. */
  emitMany(op: string, inputs: readonly (Value | undefined)[], outputs: Value[], options: EmitOptions = {}): Value[] {
    const { attributes = {}, domain } = options;
    this.nodes.push({ op, domain, inputs, outputs, attributes, origin: this.origin });
    return outputs;
  }

  /** An elementwise operator, with broadcasting. A number becomes a scalar of the other operands' type. */
  map(op: string, ...operands: (Value | number)[]): Value {
    const typed = operands.slice(op === 'Where' ? 1 : 0).find((operand) => typeof operand !== 'number');
    const dtype = typed?.dtype ?? 'float32';
    const inputs = operands.map((operand) => (typeof operand === 'number' ? scalar(operand, dtype) : operand));
    const shape = broadcastShapes(...inputs.map((input) => input.shape));
    return this.emit(op, inputs, shape, { dtype: PREDICATES.has(op) ? 'bool' : dtype });
  }

  cast(x: Value, dtype: DType): Value {
    return x.dtype === dtype ? x : this.emit('Cast', [x], x.shape, { dtype, attributes: { to: ONNX_TYPES[dtype] } });
  }

  reshape(x: Value, shape: Shape): Value {
    return this.emit('Reshape', [x], shape);
  }

  expand(x: Value, shape: Shape): Value {
    return this.emit('Expand', [x], shape);
  }

  transpose(x: Value, perm: readonly number[]): Value {
    if (perm.every((from, to) => from === to)) return x;
    const shape = perm.map((axis) => x.shape[axis]);
    return this.emit('Transpose', [x], shape, { attributes: { perm } });
  }

  /** `op` is `ReduceSum` or one of its kin. Axes count from 0. */
  reduce(op: string, x: Value, axes: readonly number[], keepDims = false): Value {
    if (axes.length === 0) return x;
    const shape = x.shape.flatMap((length, axis) => (axes.includes(axis) ? (keepDims ? [1] : []) : [length]));
    return this.emit(op, [x, ints(axes)], shape, { attributes: { keepdims: Number(keepDims) } });
  }

  concat(parts: readonly Value[], axis: number): Value {
    if (parts.length === 1) return parts[0];
    const length = parts.reduce((total, part) => total + part.shape[axis], 0);
    return this.emit('Concat', parts, parts[0].shape.with(axis, length), { attributes: { axis } });
  }

  split(x: Value, sizes: readonly number[], axis: number): Value[] {
    const parts = sizes.map((size) => ({ dtype: x.dtype, shape: x.shape.with(axis, size) }));
    return this.emitMany('Split', [x, lengths(sizes)], parts, { attributes: { axis } });
  }

  slice(x: Value, begin: Shape, size: Shape): Value {
    return this.emit('Slice', [x, lengths(begin), lengths(begin.map((from, axis) => from + size[axis]))], size);
  }

  pad(x: Value, before: readonly number[], after: readonly number[], fill = 0): Value {
    const shape = x.shape.map((length, axis) => before[axis] + length + after[axis]);
    return this.emit('Pad', [x, ints([...before, ...after]), scalar(fill, x.dtype)], shape);
  }

  gather(x: Value, indices: Value, axis: number): Value {
    return this.emit('Gather', [x, indices], x.shape.toSpliced(axis, 1, ...indices.shape), { attributes: { axis } });
  }

  /** The product of two matrices, plus a bias that broadcasts to it. */
  gemm(a: Value, b: Value, transposeA = false, transposeB = false, bias?: Value): Value {
    const shape = [a.shape[transposeA ? 1 : 0], b.shape[transposeB ? 0 : 1]];
    const attributes = { transA: Number(transposeA), transB: Number(transposeB) };
    return this.emit('Gemm', bias ? [a, b, bias] : [a, b], shape, { attributes });
  }
}
