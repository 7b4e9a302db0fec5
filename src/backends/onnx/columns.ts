/** Standard ONNX nodes over columns of doubles, integers and text, which plans lack. NaN is a missing number. */

import { broadcastShapes } from '../../plan/builder.ts';
import { ROWS } from '../../plan/plan.ts';
import { ints, OnnxNodes, type OnnxValue } from './nodes.ts';

type OnnxType = OnnxValue['dtype'];

export const ML_DOMAIN = 'ai.onnx.ml';

export function onnxLiteral(dtype: OnnxType, values: readonly (number | bigint | string | boolean)[]): OnnxValue {
  const shape = [values.length];
  if (dtype === 'string') return { dtype, shape, data: values.map(String) };
  if (dtype === 'int64') return { dtype, shape, data: BigInt64Array.from(values, BigInt) };
  const arrays = {
    float64: Float64Array,
    float32: Float32Array,
    int32: Int32Array,
    uint8: Uint8Array,
    bool: Uint8Array,
  };
  return { dtype, shape, data: new arrays[dtype](values.map(Number)) };
}

export class ColumnNodes extends OnnxNodes {
  /** An operator with broadcasting. A number becomes a literal of the type of `x`. */
  map(
    op: 'Add' | 'Sub' | 'Mul' | 'Div' | 'Equal' | 'GreaterOrEqual',
    x: OnnxValue,
    other: OnnxValue | number,
  ): OnnxValue {
    const y = typeof other === 'number' ? onnxLiteral(x.dtype, [other]) : other;
    const dtype = op === 'Equal' || op === 'GreaterOrEqual' ? 'bool' : x.dtype;
    return this.write(op, [x, y], { dtype, shape: broadcastShapes(x.shape, y.shape) });
  }

  unary(op: 'Not' | 'Sin' | 'Cos', x: OnnxValue): OnnxValue {
    return this.write(op, [x], { dtype: x.dtype, shape: x.shape });
  }

  /** The result has the sign of `x`, like JavaScript's `%`. */
  remainder(x: OnnxValue, divisor: number): OnnxValue {
    return this.write('Mod', [x, onnxLiteral(x.dtype, [divisor])], { dtype: x.dtype, shape: x.shape }, { fmod: 1 });
  }

  as(dtype: OnnxType, x: OnnxValue): OnnxValue {
    return x.dtype === dtype ? x : this.cast(x, { dtype, shape: x.shape });
  }

  /** `x`, but `replacement` where the condition holds. */
  replace(x: OnnxValue, condition: OnnxValue, replacement: number | string): OnnxValue {
    return this.write('Where', [condition, onnxLiteral(x.dtype, [replacement]), x], { dtype: x.dtype, shape: x.shape });
  }

  take(table: OnnxValue, places: OnnxValue): OnnxValue {
    return this.write('Gather', [table, places], { dtype: table.dtype, shape: places.shape });
  }

  /** A string tensor has no null, so the empty string means missing. */
  isMissing(x: OnnxValue): OnnxValue {
    if (x.dtype === 'string') return this.as('bool', this.idsOfText(x, ['']));
    // Older runtimes have no IsNaN for doubles.
    return this.unary('Not', this.map('Equal', x, x));
  }

  /** Ids count from 1, and are 0 for unlisted text. */
  idsOfText(x: OnnxValue, keys: readonly string[]): OnnxValue {
    const ids: OnnxValue = { dtype: 'int64', shape: x.shape };
    // The operator needs at least one key.
    const [listed, values] = keys.length > 0 ? [keys, keys.map((_, index) => index + 1)] : [[''], [0]];
    const attributes = { keys_strings: listed, values_int64s: values, default_int64: 0 };
    this.list.push({ op: 'LabelEncoder', domain: ML_DOMAIN, inputs: [x], outputs: [ids], attributes });
    return ids;
  }

  /** Like `idsOfText`. `LabelEncoder` takes no doubles in most runtimes, so this is an unrolled binary search. */
  idsOfNumbers(x: OnnxValue, keys: readonly (number | bigint)[]): OnnxValue {
    const order = [...keys.keys()].sort((a, b) => (keys[a] < keys[b] ? -1 : 1));
    const sorted = onnxLiteral(x.dtype, order.length > 0 ? order.map((index) => keys[index]) : [0]);
    const ids = ints(order.length > 0 ? order.map((index) => index + 1) : [0]);
    const stepIf = (condition: OnnxValue, step: number): OnnxValue =>
      this.map('Mul', this.as('int64', condition), step);
    let place = ints([0]);
    for (let left = order.length; left > 1; left -= left >> 1) {
      const probe = this.take(sorted, this.map('Add', place, left >> 1));
      place = this.map('Add', place, stepIf(this.map('GreaterOrEqual', x, probe), left >> 1));
    }
    return this.map('Mul', this.as('int64', this.map('Equal', x, this.take(sorted, place))), this.take(ids, place));
  }

  oneHot(ids: OnnxValue, width: number): OnnxValue {
    return this.as('float32', this.map('Equal', this.reshape(ids, [ROWS, 1]), ints([...Array(width).keys()])));
  }

  /** Concatenates scalar and list columns into one matrix. */
  join(dtype: OnnxType, parts: readonly OnnxValue[]): OnnxValue {
    const matrices = parts.map((part) => this.reshape(this.as(dtype, part), [ROWS, part.shape[1] ?? 1]));
    const width = matrices.reduce((total, { shape }) => total + shape[1], 0);
    return this.write('Concat', matrices, { dtype, shape: [ROWS, width] }, { axis: 1 });
  }
}
