// Custom code as a user would write it. Executors on the tfjs engine import this file.
import * as tf from '@tensorflow/tfjs';

export class SelfAttention extends tf.layers.Layer {
  static className = 'SelfAttention';

  constructor(config) {
    super(config);
    this.heads = config.heads;
  }

  build([, steps, width]) {
    const initializer = tf.initializers.glorotUniform({});
    this.places = this.addWeight('places', [steps, width], 'float32', initializer);
    this.projection = this.addWeight('projection', [width, 3 * width], 'float32', initializer);
  }

  call(inputs, { training }) {
    return tf.tidy(() => {
      const [rows, steps, width] = inputs[0].shape;
      const placed = inputs[0].add(tf.gather(this.places.read(), tf.range(0, steps, 1, 'int32')));
      const projected = placed.reshape([-1, width]).matMul(this.projection.read());
      const [query, key, value] = tf
        .split(projected, 3, 1)
        .map((part) => part.reshape([rows, steps, this.heads, -1]).transpose([0, 2, 1, 3]));
      const causal = tf.linalg.bandPart(tf.ones([steps, steps]), -1, 0).cast('bool');
      const scores = tf.matMul(query, key, false, true).div(Math.sqrt(width / this.heads));
      const attention = tf.softmax(tf.where(causal, scores, tf.fill(scores.shape, -1e9)));
      const mixed = tf.matMul(training ? tf.dropout(attention, 0.2) : attention, value);
      return mixed.transpose([0, 2, 1, 3]).reshape([rows, steps, width]);
    });
  }

  getConfig() {
    return { ...super.getConfig(), heads: this.heads };
  }
}

/** Its inner layer has no weights until the first call. */
export class Residual extends tf.layers.Layer {
  static className = 'Residual';
  inner = tf.layers.dense({ units: 3, activation: 'tanh' });

  get trainableWeights() {
    return this.inner.trainableWeights;
  }

  call([x]) {
    return tf.tidy(() => x.add(this.inner.apply(x)));
  }
}

/** Branches on a value, so it cannot be compiled. */
export class Limiter extends tf.layers.Layer {
  static className = 'Limiter';

  call([x]) {
    return tf.tidy(() => x.mul(x.abs().max().dataSync()[0] > 100 ? 0.01 : 2));
  }
}

export function quarticLoss(yTrue, yPred) {
  return yPred.sub(yTrue).square().square().mean(-1);
}
