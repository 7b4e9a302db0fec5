import type { ReductionOp } from '../../../plan/operators.ts';
import { elementCount } from '../../../plan/shapes.ts';
import { growsWithRows } from '../graph/builder.ts';
import { apply, type Expr, float, integer, type Reducer } from '../graph/kernel.ts';
import { plus, sizeFrom, sizeOfLength, ZERO } from '../graph/size.ts';
import { counter, narrowed, reshaped, restride, type Tensor, type View, viewAxesOf, viewOf } from '../graph/tensor.ts';
import { alignedArray } from '../system/memory.ts';
import type { OpCall, OpLowerings } from './lowering.ts';

function reduction(onFloats: Reducer, onIntegers: Reducer): (call: OpCall<ReductionOp>) => Tensor {
  return ({ builder, operands: [x], inputs: [{ dtype }], attributes: { axes }, shape }) =>
    builder.reshape(builder.reduce(dtype === 'float32' ? onFloats : onIntegers, x, axes), shape);
}

const sum = reduction('add', 'addInt');

function mean(call: OpCall<ReductionOp>): Tensor {
  const { builder, operands, attributes, shape, rows } = call;
  const lengths = attributes.axes.map((axis) => operands[0].shape[axis]);
  const fixed = float(Math.abs(elementCount(lengths)));
  const count = lengths.reduce<Expr>(
    (total, length) => (length < 0 ? apply('mul', total, apply('toFloat', rows.expr)) : total),
    fixed,
  );
  return builder.map('div', shape, sum(call), { shape: [], expr: count });
}

/** The index of the first maximum or minimum, or 0 if a NaN means that nothing matches. */
function indexOfExtreme(onFloats: Reducer, onIntegers: Reducer): (call: OpCall<'ArgMax' | 'ArgMin'>) => Tensor {
  return ({ builder, operands, inputs: [{ dtype }], attributes: { axis }, shape }) => {
    const x = builder.reusable(operands[0]);
    const isFloat = dtype === 'float32';
    const extreme = builder.reduce(isFloat ? onFloats : onIntegers, x, [axis]);
    const none = integer(2 ** 31 - 1);
    const isExtreme = builder.map(isFloat ? 'equal' : 'equalInt', x.shape, x, extreme).expr;
    const places = { shape: x.shape, expr: apply('select', isExtreme, counter(x.shape, axis).expr, none) };
    const first = builder.reshape(builder.reduce('minInt', places, [axis]), shape).expr;
    return { shape, expr: apply('andNot', apply('equalInt', first, none), first) };
  };
}

export const reductionLowerings: OpLowerings<ReductionOp | 'ArgMax' | 'ArgMin' | 'Softmax' | 'CumSum' | 'SumAcross'> = {
  ReduceSum: sum,
  ReduceMean: mean,
  ReduceProd: reduction('mul', 'mulInt'),
  ReduceMax: reduction('greatest', 'maxInt'),
  ReduceMin: reduction('least', 'minInt'),
  SumAcross({ builder, operands }) {
    if (!builder.target.hasPeers) return operands;
    const sizes = operands.map(({ shape }) => elementCount(shape));
    const length = sizes.reduce((total, size) => total + size);
    const array = alignedArray(Float32Array, length);
    const whole = viewOf({ perThread: false, size: sizeFrom(length), bound: { name: 'statistics', array } }, [length]);
    let end = 0;
    const parts = operands.map(({ shape, expr }, index) => {
      end += sizes[index];
      return builder.store(reshaped(narrowed(whole, 0, end - sizes[index], sizes[index]), shape) as View, expr);
    });
    builder.exchanged.push(array);
    return parts;
  },
  ArgMax: indexOfExtreme('greatest', 'maxInt'),
  ArgMin: indexOfExtreme('least', 'minInt'),
  Softmax({ builder, operands, attributes: { axis }, shape }) {
    const x = builder.reusable(operands[0]);
    // The plain maximum may miss a NaN, but the NaN still reaches the whole row through the sum.
    const shifted = builder.map('sub', shape, x, builder.reduce('max', x, [axis]));
    const powers = builder.stored(builder.map('Exp', shape, shifted));
    return builder.map('div', shape, powers, builder.reduce('add', powers, [axis]));
  },
  CumSum({ builder, operands: [x], inputs: [{ dtype }], attributes: { axis, exclusive, reverse }, shape }) {
    const inOrder = <Kind extends Tensor>(tensor: Kind): Kind => {
      if (!reverse) return tensor;
      const last = plus(sizeOfLength(shape[axis]), sizeFrom(-1));
      const axes = viewAxesOf(tensor).with(axis, { length: shape[axis], along: axis, step: -1 });
      return restride(tensor, axes, shape.map(() => ZERO).with(axis, last));
    };
    const running = builder.store(builder.dense(shape.with(axis, 1), growsWithRows(shape)), integer(0));
    const before = restride(running, viewAxesOf(running).with(axis, { length: shape[axis] })).expr;
    const after = apply(dtype === 'float32' ? 'add' : 'addInt', before, inOrder(x).expr);
    const result = builder.dense(shape);
    const stores = [
      { access: inOrder(result).expr.access, value: exclusive ? before : after },
      { access: before.access, value: after },
    ];
    builder.add({ shape, stores, sequential: true });
    return result;
  },
};
