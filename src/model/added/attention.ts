import * as tf from '@tensorflow/tfjs';
import { checkCount, type LayerOptions, lastAxisLength, shapesIn, stepMask } from './layer-options.ts';

type DenseOptions = Parameters<typeof tf.layers.dense>[0];

const WEIGHT_OPTIONS = [
  'kernelInitializer',
  'biasInitializer',
  'kernelRegularizer',
  'biasRegularizer',
  'kernelConstraint',
  'biasConstraint',
] as const;

export interface MultiHeadAttentionOptions extends LayerOptions, Pick<DenseOptions, (typeof WEIGHT_OPTIONS)[number]> {
  numHeads: number;
  /** The width of one head's queries and keys. */
  keyDim: number;
  /** The width of one head's values. The default is `keyDim`. */
  valueDim?: number;
  /** The width of the output. The default is that of the query. */
  outputDim?: number;
  /** The share of attention weights that training drops. The default is 0. */
  dropout?: number;
  /** The default is true. */
  useBias?: boolean;
  /** Whether a step sees only itself and earlier steps. The default is false. */
  useCausalMask?: boolean;
}

interface Projection {
  readonly kernel: tf.LayerVariable;
  readonly bias: tf.LayerVariable | undefined;
}

/** Added to a score to zero its attention weight. -Infinity would give NaN in a row that is all padding. */
const MASKED_SCORE = -1e9;

/**
 * Attention as in Keras, with the same weights. Apply it to one sequence for self-attention, which leaves out padded
 * steps, or to `[query, value]` or `[query, value, key]`.
 */
export class MultiHeadAttention extends tf.layers.Layer {
  static readonly className = 'ShardfitMultiHeadAttention';
  readonly numHeads: number;
  readonly keyDim: number;
  readonly valueDim: number;
  readonly outputDim: number | undefined;
  readonly dropout: number;
  readonly useBias: boolean;
  readonly useCausalMask: boolean;
  /** tfjs does not export its parsers for initialisers, regularisers and constraints, so a dense layer parses them. */
  readonly #dense: tf.layers.Layer;
  #projections: Projection[] = [];

  constructor(options: MultiHeadAttentionOptions) {
    super(options);
    const count = (option: string, value: unknown): number => checkCount('MultiHeadAttention', option, value);
    this.numHeads = count('numHeads', options.numHeads);
    this.keyDim = count('keyDim', options.keyDim);
    this.valueDim = count('valueDim', options.valueDim ?? options.keyDim);
    this.outputDim = options.outputDim == null ? undefined : count('outputDim', options.outputDim);
    this.dropout = options.dropout ?? 0;
    if (!(this.dropout >= 0 && this.dropout < 1)) {
      throw new RangeError(`MultiHeadAttention: "dropout" must be at least 0 and below 1, but is ${this.dropout}.`);
    }
    this.useBias = options.useBias ?? true;
    this.useCausalMask = options.useCausalMask ?? false;
    this.supportsMasking = true;
    const given = Object.fromEntries(WEIGHT_OPTIONS.map((option) => [option, options[option]]));
    const kernelInitializer = options.kernelInitializer ?? 'glorotUniform';
    this.#dense = tf.layers.dense({ ...given, kernelInitializer, name: this.name, units: 1 });
    Object.assign(this, Object.fromEntries(WEIGHT_OPTIONS.map((option) => [option, Reflect.get(this.#dense, option)])));
  }

  override build(inputShape: tf.Shape | tf.Shape[]): void {
    const widths = shapesIn(inputShape).map((shape) => lastAxisLength(this, shape));
    if (widths.length > 3) {
      throw new TypeError(`Layer "${this.name}" takes a query, a value and a key, but got ${widths.length} inputs.`);
    }
    const [query, value = query, key = value] = widths;
    const { numHeads, keyDim, valueDim, outputDim = query } = this;
    this.#projections = [
      this.#addProjection('query', [query], [numHeads, keyDim]),
      this.#addProjection('key', [key], [numHeads, keyDim]),
      this.#addProjection('value', [value], [numHeads, valueDim]),
      this.#addProjection('attention_output', [numHeads, valueDim], [outputDim]),
    ];
    this.built = true;
  }

  override computeOutputShape(inputShape: tf.Shape | tf.Shape[]): tf.Shape {
    const [query] = shapesIn(inputShape);
    return this.outputDim ? query.with(-1, this.outputDim) : query;
  }

  override call(
    inputs: tf.Tensor | tf.Tensor[],
    { mask, training }: { mask?: tf.Tensor; training?: boolean } = {},
  ): tf.Tensor {
    return tf.tidy(() => {
      const given = [inputs].flat();
      const [query, value = query, key = value] = given;
      const [rows] = query.shape;
      const [toQueries, toKeys, toValues, toOutput] = this.#projections;
      const heads = (x: tf.Tensor, projection: Projection): tf.Tensor => {
        const [width, count, size] = projection.kernel.shape as number[];
        return tf.transpose(tf.reshape(project(x, width, projection), [rows, -1, count, size]), [0, 2, 1, 3]);
      };

      const queries = tf.mul(heads(query, toQueries), this.keyDim ** -0.5);
      let scores = tf.matMul(queries, heads(key, toKeys), false, true);
      // tfjs passes on only the first input's mask, which says nothing about another sequence of keys.
      const real = given.length === 1 ? stepMask(query, mask) : undefined;
      if (real) scores = tf.add(scores, tf.reshape(tf.mul(tf.sub(1, real), MASKED_SCORE), [rows, 1, 1, -1]));
      if (this.useCausalMask) scores = tf.add(scores, causalMask(scores.shape.slice(2)));
      const weights = training && this.dropout > 0 ? tf.dropout(tf.softmax(scores), this.dropout) : tf.softmax(scores);

      const mixed = tf.transpose(tf.matMul(weights, heads(value, toValues)), [0, 2, 1, 3]);
      return tf.reshape(project(mixed, this.numHeads * this.valueDim, toOutput), [...query.shape.slice(0, -1), -1]);
    });
  }

  override getConfig(): tf.serialization.ConfigDict {
    const { numHeads, keyDim, valueDim, outputDim = null, dropout, useBias, useCausalMask } = this;
    const dense = this.#dense.getConfig();
    return {
      ...super.getConfig(),
      ...{ numHeads, keyDim, valueDim, outputDim, dropout, useBias, useCausalMask },
      ...Object.fromEntries(WEIGHT_OPTIONS.map((option) => [option, dense[option]])),
    };
  }

  #addProjection(name: string, from: number[], to: number[]): Projection {
    const add = (kind: 'kernel' | 'bias', shape: number[], flat: number[]): tf.LayerVariable => {
      const [initializer, regularizer, constraint] = ['Initializer', 'Regularizer', 'Constraint'].map((part) =>
        Reflect.get(this.#dense, kind + part),
      );
      // An initialiser would mistake a rank-3 kernel for a convolution's, and compute the wrong fan-in.
      const asMatrix = { apply: () => tf.tidy(() => tf.reshape(initializer.apply(flat), shape)) } as never;
      return this.addWeight(`${name}/${kind}`, shape, 'float32', asMatrix, regularizer, true, constraint);
    };
    const [inputs, outputs] = [from, to].map(tf.util.sizeFromShape);
    return {
      kernel: add('kernel', [...from, ...to], [inputs, outputs]),
      bias: this.useBias ? add('bias', to, [outputs]) : undefined,
    };
  }
}

/** One matrix product for all rows, steps and heads. */
function project(x: tf.Tensor, width: number, { kernel, bias }: Projection): tf.Tensor {
  const product = tf.matMul(tf.reshape(x, [-1, width]), tf.reshape(kernel.read(), [width, -1]));
  return bias ? tf.add(product, tf.reshape(bias.read(), [-1])) : product;
}

function causalMask([queries, keys]: number[]): tf.Tensor {
  const scores = new Float32Array(queries * keys);
  for (let step = 0; step < queries; step++) scores.fill(MASKED_SCORE, step * keys + step + 1, (step + 1) * keys);
  return tf.tensor2d(scores, [queries, keys]);
}
