import * as tf from '@tensorflow/tfjs';
import type { Builder } from '../../plan/builder.ts';
import type { ReductionOp } from '../../plan/operators.ts';
import type { DType, Value } from '../../plan/plan.ts';
import type { Lowering, Lowerings } from './lowering.ts';

export function parseAxes(x: Value, axis: number | number[]): number[] {
  return tf.util.parseAxisParam(axis, [...x.shape]).toSorted((a, b) => a - b);
}

const asNumbers = (b: Builder, x: Value): Value => (x.dtype === 'bool' ? b.cast(x, 'int32') : x);

/** `resultType` defaults to the type that the reduction is computed in. */
function reduction(op: ReductionOp, resultType?: (x: Value) => DType): Lowering {
  return (b, { x }, { axis, keepDims }: tf.SumAttrs) => {
    const input = op === 'ReduceMean' ? b.cast(x, 'float32') : asNumbers(b, x);
    const result = b.reduce(op, input, parseAxes(x, axis), Boolean(keepDims));
    return resultType ? b.cast(result, resultType(x)) : result;
  };
}

function position(op: 'ArgMax' | 'ArgMin'): Lowering {
  return (b, { x }, attrs: tf.ArgMaxAttrs) => {
    const [axis] = parseAxes(x, attrs.axis);
    return b.emit(op, [asNumbers(b, x)], x.shape.toSpliced(axis, 1), { axis }, 'int32');
  };
}

/** A plan has no cumulative product, so multiply by shifted copies, doubling the shift: O(log n) nodes. */
const runningProduct: Lowering = (b, { x }, { exclusive, reverse, ...attrs }: tf.CumprodAttrs) => {
  const [axis] = parseAxes(x, attrs.axis);
  const none = x.shape.map(() => 0);
  const shifted = (value: Value, shift: number): Value => {
    const margin = none.with(axis, shift);
    return reverse
      ? b.slice(b.pad(value, none, margin, 1), margin, x.shape)
      : b.slice(b.pad(value, margin, none, 1), none, x.shape);
  };
  let product = exclusive ? shifted(x, 1) : x;
  for (let shift = 1; shift < x.shape[axis]; shift *= 2) product = b.map('Mul', product, shifted(product, shift));
  return product;
};

/** Sums its inputs over all executors. tfjs has no such kernel, so it can only be traced. */
export const SUM_ACROSS = 'SumAcross';

export const reductions: Lowerings = {
  Cumprod: runningProduct,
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
    b.emit('Softmax', [logits], logits.shape, { axis: parseAxes(logits, dim)[0] }),
  Cumsum: (b, { x }, { axis, exclusive, reverse }: tf.CumsumAttrs) =>
    b.emit('CumSum', [asNumbers(b, x)], x.shape, {
      axis: parseAxes(x, axis)[0],
      exclusive: Boolean(exclusive),
      reverse: Boolean(reverse),
    }),
  [SUM_ACROSS]: (b, inputs) => {
    const terms = Object.values(inputs);
    const sums = terms.map(({ dtype, shape }) => ({ dtype, shape }));
    return b.emitMany('SumAcross', terms, sums, {});
  },
};
