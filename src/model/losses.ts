import * as tf from '@tensorflow/tfjs';

export type LossFunction = (yTrue: tf.Tensor, yPred: tf.Tensor) => tf.Tensor;
/** A tfjs loss name, or a function that returns one value for each row, or their mean. */
export type LossSpec = string | LossFunction;

export const SPARSE_LOSS = 'sparseCategoricalCrossentropy';

export const LOSS_NAMES: readonly string[] = [
  'binaryCrossentropy',
  'categoricalCrossentropy',
  'categoricalHinge',
  'cosineProximity',
  'hinge',
  'kullbackLeiblerDivergence',
  'logcosh',
  'meanAbsoluteError',
  'meanAbsolutePercentageError',
  'meanSquaredError',
  'meanSquaredLogarithmicError',
  'poisson',
  SPARSE_LOSS,
  'squaredHinge',
];

const softmaxCrossentropy: LossFunction = (yTrue, logits) => tf.neg(tf.sum(tf.mul(yTrue, tf.logSoftmax(logits)), -1));

const ON_LOGITS: Readonly<Record<string, LossFunction>> = {
  binaryCrossentropy: (yTrue, logits) => tf.mean(tf.sub(tf.softplus(logits), tf.mul(logits, yTrue)), -1),
  categoricalCrossentropy: softmaxCrossentropy,
  [SPARSE_LOSS]: (yTrue, logits) => {
    const oneHot = tf.oneHot(tf.cast(tf.reshape(yTrue, [-1]), 'int32'), logits.shape[logits.rank - 1], 1, 0, 'float32');
    return softmaxCrossentropy(tf.reshape(oneHot, logits.shape), logits);
  },
};

/** tfjs exports few of its named losses, but compiling a model looks any of them up. */
function namedLoss(name: string): LossFunction {
  const input = tf.input({ shape: [1], name: 'shardfit_loss_input' });
  const output = tf.layers.activation({ activation: 'linear', name: 'shardfit_loss_output' }).apply(input);
  const model = tf.model({ inputs: input, outputs: output as tf.SymbolicTensor, name: 'shardfit_loss' });
  const optimizer = tf.train.sgd(0);
  try {
    model.compile({ optimizer, loss: name });
    return model.lossFunctions[0];
  } finally {
    optimizer.dispose();
  }
}

export function lossFunctionOf(loss: LossSpec, fromLogits: boolean): LossFunction {
  if (typeof loss !== 'string') return loss;
  return (fromLogits ? ON_LOGITS[loss] : undefined) ?? namedLoss(loss);
}
