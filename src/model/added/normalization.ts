import * as tf from '@tensorflow/tfjs';
import { type LayerOptions, shapesIn } from './layer-options.ts';

export interface NormalizationOptions extends LayerOptions {
  /** The axes along which each entry has its own mean and variance, or null for scalars. The default is -1. */
  axis?: number | number[] | null;
  /** One number, or one for each entry of those axes in row-major order. The default is 0. */
  mean?: number | number[];
  /** Like `mean`. The default is 1. */
  variance?: number | number[];
  /** Whether to undo the normalisation. The default is false. */
  invert?: boolean;
}

/** Keras's floor for the deviation of a constant feature. */
const MIN_DEVIATION = 1e-7;

/** Subtracts a fixed mean and divides by a fixed standard deviation, as in Keras. Neither is trained. */
export class Normalization extends tf.layers.Layer {
  static readonly className = 'ShardfitNormalization';
  readonly axis: number[];
  readonly invert: boolean;
  readonly #initial: Record<'mean' | 'variance', number[]>;
  #statistics: tf.LayerVariable[] = [];
  #broadcastShape: number[] = [];

  constructor(options: NormalizationOptions = {}) {
    super(options);
    const { axis = -1, mean = 0, variance = 1, invert = false } = options;
    this.axis = [axis ?? []].flat();
    this.invert = invert;
    this.#initial = { mean: [mean].flat(), variance: [variance].flat() };
    if (!Object.values(this.#initial).flat().every(Number.isFinite) || this.#initial.variance.some((v) => v < 0)) {
      throw new RangeError('Normalization: "mean" and "variance" must be finite numbers, and no variance below 0.');
    }
    this.supportsMasking = true;
  }

  override build(inputShape: tf.Shape | tf.Shape[]): void {
    const [input] = shapesIn(inputShape);
    const axes = this.axis.map((axis) => (axis < 0 ? axis + input.length : axis)).sort((a, b) => a - b);
    if (axes.some((axis) => axis === 0 || !input[axis])) {
      throw new RangeError(
        `Layer "${this.name}" needs axes of fixed length, but "axis" is [${this.axis}] on the shape ${JSON.stringify(input)}.`,
      );
    }
    const shape = axes.map((axis) => input[axis] as number);
    const size = tf.util.sizeFromShape(shape);
    this.#broadcastShape = input.map((length, axis) => (axes.includes(axis) ? (length as number) : 1));
    this.#statistics = Object.entries(this.#initial).map(([name, values]) => {
      if (values.length !== 1 && values.length !== size) {
        throw new RangeError(`Layer "${this.name}" needs 1 or ${size} numbers as "${name}", but got ${values.length}.`);
      }
      const initializer = { apply: () => (values.length === 1 ? tf.fill(shape, values[0]) : tf.tensor(values, shape)) };
      // When loading, tfjs initialises weights with zeros unless the last argument overrides that. A Keras file may
      // have these statistics only in the layer's config.
      const given = (): never => initializer as never;
      return this.addWeight(name, shape, 'float32', given(), undefined, false, undefined, given);
    });
    this.built = true;
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    return tf.tidy(() => {
      const x = tf.cast([inputs].flat()[0], 'float32');
      const [mean, variance] = this.#statistics.map((weight) => tf.reshape(weight.read(), this.#broadcastShape));
      const deviation = tf.maximum(tf.sqrt(variance), MIN_DEVIATION);
      return this.invert ? tf.add(tf.mul(x, deviation), mean) : tf.div(tf.sub(x, mean), deviation);
    });
  }

  override getConfig(): tf.serialization.ConfigDict {
    return { ...super.getConfig(), axis: this.axis, invert: this.invert, ...this.#initial };
  }
}
