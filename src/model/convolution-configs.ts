/**
 * tfjs saves a separable convolution without its depth multiplier, and a depthwise one with its regulariser in place of
 * its constraint, so neither can be loaded again. This patch is installed permanently, on import.
 */
import type * as tf from '@tensorflow/tfjs';
import { prototypeOfLayer } from './built-in-classes.ts';

type Config = tf.serialization.ConfigDict;

interface DepthwiseLayer {
  readonly depthMultiplier: number;
  readonly depthwiseConstraint: tf.serialization.Serializable | null;
  getConfig(): Config;
}

for (const className of ['SeparableConv2D', 'DepthwiseConv2D']) {
  const prototype = prototypeOfLayer<DepthwiseLayer>(className);
  const { getConfig } = prototype;
  prototype.getConfig = function (this: DepthwiseLayer): Config {
    const { depthMultiplier, depthwiseConstraint: constraint } = this;
    const depthwiseConstraint = constraint && { className: constraint.getClassName(), config: constraint.getConfig() };
    return { ...getConfig.call(this), depthMultiplier, depthwiseConstraint };
  };
}
