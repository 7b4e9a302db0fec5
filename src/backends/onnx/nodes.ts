/** ONNX's own nodes (opset 18), which take axes, lengths and bounds as int64 inputs. */

import { placeAfter } from '../../plan/builder.ts';
import type { AxisOffset } from '../../plan/operators.ts';
import type { BackendAttributes, ConstantData, Shape } from '../../plan/plan.ts';

/** The codes of `TensorProto.DataType`. */
export const ONNX_TYPES = { float32: 1, uint8: 2, int32: 6, int64: 7, string: 8, bool: 9, float64: 11 } as const;

/** A superset of a plan's `Value`. */
export interface OnnxValue {
  readonly dtype: keyof typeof ONNX_TYPES;
  readonly shape: Shape;
  readonly data?: ConstantData | BigInt64Array | Float64Array | string[];
  /** The elements of an int64 vector that depends on the number of rows. */
  readonly places?: readonly AxisOffset[];
}

export interface OnnxNode {
  readonly op: string;
  /** Absent for a standard operator. */
  readonly domain?: string;
  readonly inputs: readonly OnnxValue[];
  readonly outputs: readonly OnnxValue[];
  readonly attributes?: Readonly<Record<string, BackendAttributes[string] | readonly string[]>>;
}

export interface NamedValue {
  readonly name: string;
  readonly value: OnnxValue;
}

export function ints(values: readonly number[], shape: Shape = [values.length]): OnnxValue {
  return { dtype: 'int64', shape, data: BigInt64Array.from(values, BigInt) };
}

export function places(list: readonly AxisOffset[]): OnnxValue {
  if (list.every(({ perRow }) => perRow === 0)) return ints(list.map(({ fixed }) => fixed));
  return { dtype: 'int64', shape: [list.length], places: list };
}

/** Negative lengths grow with the rows. */
export function lengths(shape: Shape): OnnxValue {
  return places(shape.map(placeAfter));
}

/** Collects the ONNX nodes that one node of a plan becomes. */
export class OnnxNodes {
  readonly list: OnnxNode[] = [];

  write(op: string, inputs: readonly OnnxValue[], output: OnnxValue, attributes?: BackendAttributes): OnnxValue {
    this.list.push({ op, inputs, outputs: [output], attributes });
    return output;
  }

  cast(x: OnnxValue, output: OnnxValue): OnnxValue {
    return this.write('Cast', [x], output, { to: ONNX_TYPES[output.dtype] });
  }

  toInt64(x: OnnxValue): OnnxValue {
    return this.cast(x, { dtype: 'int64', shape: x.shape });
  }

  reshape(x: OnnxValue, shape: Shape, output: OnnxValue = { dtype: x.dtype, shape }): OnnxValue {
    // `Reshape` can infer one length by itself, which saves computing it from the rows.
    const growing = shape.filter((length) => length < 0).length;
    const target = growing === 1 ? ints(shape.map((length) => (length < 0 ? -1 : length))) : lengths(shape);
    return this.write('Reshape', [x, target], output);
  }

  /** The int64 values from 0 in steps of `step`. */
  range(length: number, step: number): OnnxValue {
    const limit = this.reshape(lengths([length * step]), []);
    return this.write('Range', [ints([0], []), limit, ints([step], [])], { dtype: 'int64', shape: [length] });
  }
}
