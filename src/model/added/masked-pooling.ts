import * as tf from '@tensorflow/tfjs';
import { shapesIn, stepMask } from './layer-options.ts';

/** Keras's `GlobalAveragePooling1D` for masked inputs. tfjs's version includes the padding in the mean. */
export class MaskedAveragePooling extends tf.layers.Layer {
  static readonly className = 'ShardfitMaskedAveragePooling';

  override computeOutputShape(inputShape: tf.Shape | tf.Shape[]): tf.Shape {
    return shapesIn(inputShape)[0].toSpliced(1, 1);
  }

  override call(inputs: tf.Tensor | tf.Tensor[], { mask }: { mask?: tf.Tensor } = {}): tf.Tensor {
    return tf.tidy(() => {
      const [x] = [inputs].flat();
      const real = stepMask(x, mask);
      if (!real) return tf.mean(x, 1);
      return tf.div(tf.sum(tf.mul(x, tf.expandDims(real, 2)), 1), tf.maximum(tf.sum(real, 1, true), 1));
    });
  }
}
