/** Activations that Keras has and tfjs lacks. tfjs looks one up by name among its registered classes. */
import * as tf from '@tensorflow/tfjs';

/** The slope is 1/6, as in Keras 3. tfjs and Keras 2 use 1/5. */
const hardSigmoid = (x: tf.Tensor): tf.Tensor => tf.div(tf.relu6(tf.add(x, 3)), 6);

const FUNCTIONS: Readonly<Record<string, (x: tf.Tensor) => tf.Tensor>> = {
  shardfitExponential: (x) => tf.exp(x),
  shardfitHardSigmoid: hardSigmoid,
  shardfitHardSilu: (x) => tf.mul(x, hardSigmoid(x)),
  shardfitLeakyRelu: (x) => tf.leakyRelu(x, 0.2),
};

export const activationClasses = Object.entries(FUNCTIONS).map(
  ([name, activate]): tf.serialization.SerializableConstructor<tf.serialization.Serializable> =>
    class extends tf.serialization.Serializable {
      static readonly className = name;

      apply(x: tf.Tensor): tf.Tensor {
        return tf.tidy(() => activate(x));
      }

      getConfig(): tf.serialization.ConfigDict {
        return {};
      }
    },
);
