import * as tf from '@tensorflow/tfjs';

/** Branches on a value, which no trace can know. */
export class PeekingLayer extends tf.layers.Layer {
  static className = 'PeekingLayer';

  call([input]) {
    return input.max().dataSync()[0] > 100 ? input.div(100) : input.mul(2);
  }
}
tf.serialization.registerClass(PeekingLayer);
