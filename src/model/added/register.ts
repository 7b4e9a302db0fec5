/**
 * Registers shardfit's layers and activations with tfjs, so that models that use them can load. Saved models contain
 * the class names, so those must never change. The prefix avoids replacing a user's class of the same name.
 */
import * as tf from '@tensorflow/tfjs';
import '../causal-padding.ts';
import '../convolution-configs.ts';
import { activationClasses } from './activations.ts';
import { MultiHeadAttention } from './attention.ts';
import { MaskedAveragePooling } from './masked-pooling.ts';
import { Normalization } from './normalization.ts';
import { PositionEmbedding } from './position-embedding.ts';
import { ResetAfterGru, ResetAfterGruCell } from './reset-after-gru.ts';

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
