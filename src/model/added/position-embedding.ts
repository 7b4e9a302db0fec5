import * as tf from '@tensorflow/tfjs';
import { checkCount, type LayerOptions, lastAxisLength, shapesIn } from './layer-options.ts';

export interface PositionEmbeddingOptions extends LayerOptions {
  /** The most steps that a sequence may have. */
  sequenceLength: number;
}

/** A learnt vector for each position in a sequence, as in KerasHub. Add its output to its input. */
export class PositionEmbedding extends tf.layers.Layer {
  static readonly className = 'ShardfitPositionEmbedding';
  readonly sequenceLength: number;
  #table!: tf.LayerVariable;

  constructor(options: PositionEmbeddingOptions) {
    super(options);
    this.sequenceLength = checkCount('PositionEmbedding', 'sequenceLength', options.sequenceLength);
    this.supportsMasking = true;
  }

  override build(inputShape: tf.Shape | tf.Shape[]): void {
    const [shape] = shapesIn(inputShape);
    const tableShape = [this.sequenceLength, lastAxisLength(this, shape)];
    this.#checkSteps(shape.at(-2) ?? 0);
    this.#table = this.addWeight('embeddings', tableShape, 'float32', tf.initializers.glorotUniform({}));
    this.built = true;
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    const [x] = [inputs].flat();
    const steps = x.shape[x.rank - 2];
    this.#checkSteps(steps);
    return tf.tidy(() => tf.add(tf.zeros(x.shape), tf.slice(this.#table.read(), 0, steps)));
  }

  override getConfig(): tf.serialization.ConfigDict {
    return { ...super.getConfig(), sequenceLength: this.sequenceLength };
  }

  #checkSteps(steps: number): void {
    if (steps <= this.sequenceLength) return;
    throw new RangeError(
      `Layer "${this.name}" got ${steps} steps, but its sequenceLength is ${this.sequenceLength}. ` +
        'Raise sequenceLength, or shorten the sequences.',
    );
  }
}
