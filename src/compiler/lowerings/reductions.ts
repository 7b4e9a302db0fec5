import * as tf from '@tensorflow/tfjs';
import { type Builder, scalar } from '../builder.ts';
import type { DType, Value } from '../plan.ts';
import type { Lowering, Lowerings } from './lowering.ts';

export function axesOf(x: Value, axis: number | number[]): number[] {
  return tf.util.parseAxisParam(axis, [...x.shape]).toSorted((a, b) => a - b);
}

const asNumbers = (b: Builder, x: Value): Value => (x.dtype === 'bool' ? b.cast(x, 'int32') : x);

/** `resultType` defaults to the type that the reduction is computed in. */
function reduction(op: string, resultType?: (x: Value) => DType): Lowering {
  return (b, { x }, { axis, keepDims }: tf.SumAttrs) => {
    const input = op === 'ReduceMean' ? b.cast(x, 'float32') : asNumbers(b, x);
    const result = b.reduce(op, input, axesOf(x, axis), keepDims);
    return resultType ? b.cast(result, resultType(x)) : result;
  };
}

function position(op: string): Lowering {
  return (b, { x }, attrs: tf.ArgMaxAttrs) => {
    const [axis] = axesOf(x, attrs.axis);
    const options = { dtype: 'int64', attributes: { axis, keepdims: 0 } } as const;
    return b.cast(b.emit(op, [asNumbers(b, x)], x.shape.toSpliced(axis, 1), options), 'int32');
  };
}

export const reductions: Lowerings = {
  Sum: reduction('ReduceSum'),
  Mean: reduction('ReduceMean'),
  Prod: reduction('ReduceProd'),
  Max: (b, inputs, { reductionIndices, keepDims }: tf.MaxAttrs) =>
    reduction('ReduceMax', (x) => x.dtype)(b, inputs, { axis: reductionIndices, keepDims } as never),
  Min: reduction('ReduceMin', (x) => x.dtype),
  Any: reduction('ReduceMax', () => 'bool'),
  All: reduction('ReduceMin', () => 'bool'),
  ArgMax: position('ArgMax'),
  ArgMin: position('ArgMin'),
  Softmax: (b, { logits }, { dim }: tf.SoftmaxAttrs) =>
    b.emit('Softmax', [logits], logits.shape, { attributes: { axis: axesOf(logits, dim)[0] } }),
  Cumsum: (b, { x }, { axis, exclusive, reverse }: tf.CumsumAttrs) =>
    b.emit('CumSum', [asNumbers(b, x), scalar(axesOf(x, axis)[0], 'int64')], x.shape, {
      attributes: { exclusive: Number(exclusive), reverse: Number(reverse) },
    }),
};
