/** The tfjs operations that custom layers and losses are made of. */

import * as tf from '@tensorflow/tfjs';
import { test } from 'vitest';
import { chain, dense, lambda } from './models.ts';
import { expectSameAsTfjs, expectSameOutputs, expectSamePredictions } from './oracle.ts';

type Operation = (x: tf.Tensor) => tf.Tensor;

const SHAPE = [4, 3];
const rowsOf = (x: tf.Tensor) => x.shape[0];
const OPERATIONS = { ...tf, ...tf.image };
const each = (names: string, call: (operation) => Operation) => names.split(' ').map((name) => call(OPERATIONS[name]));
const other = (x: tf.Tensor) => x.reverse(1).add(0.1);
const images = (x: tf.Tensor) => x.expandDims(-1);

/** Several operations share one model, whose output joins their results. */
function modelOf(operations: Operation[], trained: boolean) {
  const joined: Operation = (x) =>
    tf.concat(
      operations.map((operation) =>
        operation(x)
          .toFloat()
          .reshape([rowsOf(x), -1]),
      ),
      1,
    );
  const width = joined(tf.ones([2, ...SHAPE])).shape[1];
  return chain(
    SHAPE,
    dense(3, { trainable: trained, kernelInitializer: tf.initializers.glorotNormal({ seed: 1 }) }),
    lambda(joined, [width]),
  );
}

const DIFFERENTIABLE: Record<string, Operation[]> = {
  'functions of any number': each(
    'abs asinh atan cos cosh erf exp expm1 neg sin sinh square relu6 step',
    (operation) => operation,
  ),
  'functions of a fraction': each(
    'acos asin atanh log log1p reciprocal rsqrt sqrt tan',
    (operation) => (x) => operation(x.sigmoid().mul(0.6).add(0.2)),
  ),
  rounding: each('ceil floor round sign', (operation) => (x) => operation(x).mul(x)),
  'functions of two numbers': [
    ...each('atan2 maximum minimum squaredDifference', (operation) => (x) => operation(x, other(x))),
    (x) => x.square().add(1.5).acosh(),
    (x) => x.sigmoid().pow(other(x)),
    (x) => x.mod(0.7),
    (x) => tf.addN([x, other(x), x]),
    (x) => tf.prelu(x, other(x)),
    (x) => tf.where(x.greaterEqual(0), x, other(x)),
  ],
  reductions: [
    ...each('sum mean max min prod logSumExp', (operation) => (x) => operation(x, 1)),
    (x) => x.sum([1, 2], true),
    (x) => x.norm('euclidean', 2),
    (x) => x.cumsum(2),
    (x) => x.cumsum(2, true, true),
  ],
  rearranging: [
    (x) => x.slice([0, 1], [-1, 2]),
    (x) =>
      x.pad(
        [
          [0, 0],
          [1, 2],
          [0, 1],
        ],
        0.5,
      ),
    (x) =>
      x.mirrorPad(
        [
          [0, 0],
          [1, 2],
          [0, 1],
        ],
        'reflect',
      ),
    (x) =>
      x.mirrorPad(
        [
          [0, 0],
          [1, 2],
          [0, 1],
        ],
        'symmetric',
      ),
    (x) => x.tile([1, 2, 3]),
    (x) => tf.stack(x.unstack(2).reverse(), 1),
    (x) => x.split([1, -1], 1)[1],
    (x) => x.gather([2, 0, 2], 1),
    (x) => x.expandDims(1).broadcastTo([rowsOf(x), 2, ...SHAPE]),
  ],
  'work across rows': [
    (x) => x.sub(x.mean(0)).mul(tf.moments(x).variance),
    (x) =>
      x
        .div(rowsOf(x))
        .add(1 / rowsOf(x))
        .mul(Math.sqrt(rowsOf(x))),
    (x) => x.mul(rowsOf(x) - 1),
    (x) => x.add(tf.tensor([[[1, 2, 3]]]).tile([rowsOf(x), 4, 1])),
    (x) =>
      x
        .flatten()
        .reshape([-1, 12])
        .matMul(x.reshape([-1, 12]), false, true)
        .softmax()
        .matMul(x.reshape([-1, 12])),
    (x) =>
      tf
        .concat([x, other(x)])
        .square()
        .split(2)[1],
    (x) => x.sub(x.slice(0, 1)),
  ],
  'places and bounds that depend on the rows': [
    (x) => x.mul(x.slice([rowsOf(x) - 1, 1], [1, 1])),
    (x) => x.reverse([0, 2]).mul(x),
    (x) => tf.concat([x, x.square()]).slice(rowsOf(x)),
    (x) => x.clipByValue(-1, 1 / rowsOf(x)),
    (x) => x.gather(tf.range(0, rowsOf(x), 1, 'int32')),
  ],
  'a custom gradient': [tf.customGrad((x: tf.Tensor) => ({ value: x.round(), gradFunc: (dy) => dy.mul(2) }))],
  'fused kernels': ['relu', 'elu', 'sigmoid', 'leakyrelu', 'relu6'].map(
    (activation) => (x) =>
      tf.fused.matMul({ a: x, b: x, transposeB: true, bias: tf.tensor([1, -2, 3, -4]), activation }),
  ),
};

const FORWARD_ONLY: Record<string, Operation[]> = {
  comparisons: [
    ...each(
      'equal notEqual greater greaterEqual less lessEqual',
      (operation) => (x) => operation(x.round(), other(x).round()),
    ),
    ...each('logicalAnd logicalOr logicalXor', (operation) => (x) => operation(x.greater(0), other(x).less(1))),
    ...each('isNaN isInf isFinite', (operation) => (x) => operation(x.round().div(other(x).round()))),
    ...each('any all', (operation) => (x) => operation(x.greater(0), 1)),
  ],
  integers: [
    ...each('argMax argMin', (operation) => (x) => operation(x, 2)),
    ...each(
      'add mul floorDiv mod maximum pow',
      (operation) => (x) => operation(x.mul(3).toInt(), tf.scalar(2, 'int32')),
    ),
    ...each('abs neg relu square', (operation) => (x) => operation(x.mul(3).toInt())),
    (x) => x.greater(0).sum(1),
    (x) => tf.oneHot(x.argMax(2), 3, 5, -1),
    (x) => tf.gather(x, x.argMax(1), 1, 1),
    (x) => tf.unsortedSegmentSum(x.transpose([1, 0, 2]), [1, -2, 1, 0], 3).transpose([1, 0, 2]),
    (x) => tf.unsortedSegmentSum(x.transpose([1, 0, 2]), [1, 2, 1, 0], 2).transpose([1, 0, 2]),
  ],
  'slices and products': [
    (x) => tf.stridedSlice(x, [0, 3, 0], [0, 0, 3], [1, -2, 2], 1, 3),
    (x) => tf.einsum('bij,bkj->bik', x, other(x)),
  ],
  resizing: [
    [false, false],
    [true, false],
    [false, true],
  ].flatMap((alignment) =>
    each('resizeBilinear resizeNearestNeighbor', (operation) => (x) => operation(images(x), [7, 2], ...alignment)),
  ),
};

test.each(Object.keys(DIFFERENTIABLE))('values and gradients match tfjs for %s', async (name) => {
  await expectSameAsTfjs({ model: modelOf(DIFFERENTIABLE[name], true) }, { rowCounts: [1, 4] });
});

test.each(Object.keys(FORWARD_ONLY))('values match tfjs for %s', async (name) => {
  await expectSamePredictions(modelOf(FORWARD_ONLY[name], false));
  await expectSameOutputs(modelOf(FORWARD_ONLY[name], false));
});

test('custom noise may have any distribution, and its rows on any axis or none', async () => {
  const noisy: Operation = (x) => {
    const stepsFirst = x
      .add(tf.randomUniform(x.shape, -2, 3))
      .mul(tf.truncatedNormal([3], 1, 0.5))
      .transpose([1, 0, 2]);
    return stepsFirst.add(tf.randomNormal(stepsFirst.shape)).transpose([1, 0, 2]);
  };
  await expectSameAsTfjs({
    model: chain(
      SHAPE,
      dense(3),
      lambda((x, { training }) => (training ? noisy(x) : x)),
    ),
  });
});

test('a contrastive loss compares each row with all the others', async () => {
  const contrastive = (yTrue: tf.Tensor, yPred: tf.Tensor) => {
    const scores = tf.logSoftmax(tf.matMul(yPred, yTrue, false, true));
    return scores
      .mul(tf.eye(rowsOf(yPred)))
      .sum(1)
      .neg();
  };
  await expectSameAsTfjs({ model: chain([4], dense(3)), losses: [contrastive] });
});
