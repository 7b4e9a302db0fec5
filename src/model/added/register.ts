/**
 * Registers shardfit's layers and activations with tfjs, so that models that use them can load. Saved models contain
 * the class names, so those must never change. The prefix avoids replacing a user's class of the same name.
 */
import * as tf from '@tensorflow/tfjs';
import '../causal-padding.ts';
import '../convolution-configs.ts';
import { MultiHeadAttention } from './attention.ts';
import { MaskedAveragePooling } from './masked-pooling.ts';
import { Normalization } from './normalization.ts';
import { PositionEmbedding } from './position-embedding.ts';
import { ResetAfterGru, ResetAfterGruCell } from './reset-after-gru.ts';

/** The slope is 1/6, as in Keras 3. tfjs and Keras 2 use 1/5. */
const hardSigmoid = (x: tf.Tensor): tf.Tensor => tf.div(tf.relu6(tf.add(x, 3)), 6);

/** Activations that Keras has and tfjs lacks. tfjs looks them up by name among its registered classes. */
const ACTIVATIONS: Readonly<Record<string, (x: tf.Tensor) => tf.Tensor>> = {
  shardfitExponential: (x) => tf.exp(x),
  shardfitHardSigmoid: hardSigmoid,
  shardfitHardSilu: (x) => tf.mul(x, hardSigmoid(x)),
  shardfitLeakyRelu: (x) => tf.leakyRelu(x, 0.2),
};

const activationClasses = Object.entries(ACTIVATIONS).map(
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

const classes: tf.serialization.SerializableConstructor<tf.serialization.Serializable>[] = [
  MultiHeadAttention,
  PositionEmbedding,
  Normalization,
  MaskedAveragePooling,
  ResetAfterGru,
  ResetAfterGruCell,
  ...activationClasses,
];
for (const added of classes) tf.serialization.registerClass(added);

export const ADDED_CLASS_NAMES: readonly string[] = classes.map(({ className }) => className);

export const hasAddedClass = (layer: tf.layers.Layer): boolean => classes.some((added) => added === layer.constructor);
