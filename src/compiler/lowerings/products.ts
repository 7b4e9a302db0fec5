import type * as tf from '@tensorflow/tfjs';
import { type Builder, broadcastShapes } from '../../plan/builder.ts';
import { sizeOf, type Value } from '../../plan/plan.ts';
import { activate, type FusedAttrs } from './elementwise.ts';
import type { Lowerings } from './lowering.ts';

function swapLastAxes(b: Builder, x: Value): Value {
  const axes = [...x.shape.keys()];
  return b.transpose(x, [...axes.slice(0, -2), ...axes.slice(-2).reverse()]);
}

function multiply(b: Builder, inputs: Readonly<Record<string, Value>>, attrs: tf.BatchMatMulAttrs): Value {
  const { transposeA, transposeB } = attrs;
  const [left, right] = [b.cast(inputs.a, 'float32'), b.cast(inputs.b, 'float32')];
  const { bias } = inputs;
  const stack = broadcastShapes(left.shape.slice(0, -2), right.shape.slice(0, -2));
  const height = left.shape[left.shape.length - (transposeA ? 1 : 2)];
  const width = right.shape[right.shape.length - (transposeB ? 2 : 1)];
  if (left.shape.at(transposeA ? -2 : -1) !== right.shape.at(transposeB ? -1 : -2)) {
    throw new Error(`Error in matMul: the inner lengths of shapes [${left.shape}] and [${right.shape}] must match.`);
  }
  const shape = [...stack, height, width];
  const withBias = (product: Value): Value => (bias ? b.map('Add', product, bias) : product);

  if (sizeOf(stack) === 1) {
    const [x, y] = [left, right].map((operand) => b.reshape(operand, operand.shape.slice(-2)));
    if (bias?.shape.length === 1) return b.reshape(b.gemm(x, y, transposeA, transposeB, bias), shape);
    return withBias(b.reshape(b.gemm(x, y, transposeA, transposeB), shape));
  }
  const operands = [transposeA ? swapLastAxes(b, left) : left, transposeB ? swapLastAxes(b, right) : right];
  return withBias(b.emit('MatMul', operands, shape, {}));
}

export const products: Lowerings = {
  BatchMatMul: multiply,
  _FusedMatMul: (b, inputs, attrs: tf.BatchMatMulAttrs & FusedAttrs) =>
    activate(b, multiply(b, inputs, attrs), attrs, inputs.preluActivationWeights),
  Einsum: (b, inputs, attrs: tf.EinsumAttrs) => {
    const equation = attrs.equation.replace(/\s/g, '');
    const operands = Object.values(inputs);
    const [sources, target] = equation.split('->');
    const letters = sources.replaceAll(',', '');
    const lengths = operands.flatMap((operand) => operand.shape);
    const shape = [...target].map((letter) => lengths[letters.indexOf(letter)]);
    return b.emit('Einsum', operands, shape, { equation });
  },
};
