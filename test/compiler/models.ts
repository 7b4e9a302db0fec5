import * as tf from '@tensorflow/tfjs';

const { layers } = tf;

export function chain(shape: number[], ...stack: tf.layers.Layer[]) {
  const inputs = tf.input({ shape });
  return tf.model({ inputs, outputs: stack.reduce((x, layer) => layer.apply(x), inputs) });
}

export const dense = (units: number, options = {}) => layers.dense({ units, ...options });

export function mlp() {
  return tf.sequential({
    layers: [
      dense(8, { inputShape: [6], activation: 'relu', kernelRegularizer: tf.regularizers.l2({ l2: 0.1 }) }),
      layers.dropout({ rate: 0.3 }),
      dense(5, { activation: 'relu' }),
      dense(3, { activation: 'softmax' }),
    ],
  });
}

export function ncf(users = 11, items = 9) {
  const inputs = [tf.input({ shape: [1] }), tf.input({ shape: [1], dtype: 'int32' })];
  const embed = (outputDim: number) =>
    [users, items].map((inputDim, i) =>
      layers.flatten().apply(layers.embedding({ inputDim, outputDim }).apply(inputs[i])),
    );
  const deep = dense(5, { activation: 'relu' }).apply(layers.concatenate().apply(embed(4)));
  const joined = layers.concatenate().apply([deep, layers.multiply().apply(embed(3))]);
  return tf.model({ inputs, outputs: dense(2, { activation: 'softmax' }).apply(joined) });
}

export function lenet() {
  return chain(
    [14, 14, 1],
    layers.conv2d({ filters: 3, kernelSize: 3, activation: 'relu' }),
    layers.maxPooling2d({ poolSize: 2 }),
    layers.conv2d({ filters: 4, kernelSize: 3, activation: 'relu' }),
    layers.maxPooling2d({ poolSize: 2 }),
    layers.flatten(),
    dense(6, { activation: 'relu' }),
    dense(4, { activation: 'softmax' }),
  );
}

class Lambda extends layers.Layer {
  static className = 'Lambda';

  constructor(
    readonly compute: (x: tf.Tensor, kwargs) => tf.Tensor,
    readonly rowShape?: number[],
  ) {
    super({});
  }

  override computeOutputShape(shape) {
    return this.rowShape ? [null, ...this.rowShape] : shape;
  }

  override call(inputs, kwargs) {
    return this.compute([inputs].flat()[0], kwargs);
  }
}

/** A custom layer made of a closure. Without `rowShape` it keeps the shape of its input. */
export const lambda = (compute: (x: tf.Tensor, kwargs) => tf.Tensor, rowShape?: number[]) =>
  new Lambda(compute, rowShape);

/** A trained layer comes first, so that the gradient must also pass through the others. */
export const behindDense = (shape: number[], ...stack: tf.layers.Layer[]) =>
  chain(shape, dense(shape.at(-1)), ...stack);
