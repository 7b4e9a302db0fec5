/** Seeded random graphs of tfjs operations, as a layer. Rows stay on the first axis; a shape here is that of one row. */
import * as tf from '@tensorflow/tfjs';
import { uniform } from '../../compiler/oracle.ts';

const AWKWARD_LENGTHS = [1, 3, 3, 17, 17, 65];
/** Rows of these lengths get padded strides. */
const PADDED_LENGTHS = [128, 256];
/** Eager tfjs is the oracle, and it is slow. */
const MOST_VALUES = 1600;
const MOST_WEIGHTS = 9000;
const HIGHEST_RANK = 3;

class Dice {
  readonly #next: () => number;

  constructor(seed: number) {
    // Neighbouring seeds would start with nearly equal numbers.
    this.#next = uniform(1 + ((seed * 2654435761) % 2147483646));
  }

  below(limit: number): number {
    return Math.floor(this.#next() * limit);
  }

  flip(): boolean {
    return this.below(2) === 0;
  }

  pick<Item>(items: readonly Item[]): Item {
    return items[this.below(items.length)];
  }

  length(): number {
    return this.pick(this.below(6) === 0 ? PADDED_LENGTHS : AWKWARD_LENGTHS);
  }

  shuffled<Item>(items: readonly Item[]): Item[] {
    const left = [...items];
    return items.map(() => left.splice(this.below(left.length), 1)[0]);
  }
}

interface Operation {
  readonly text: string;
  /** The shape of its result, where that is not the operand's. */
  readonly shape?: number[];
  /** The shape of a trained weight. */
  readonly weight?: number[];
  /** The index of an earlier value that it also reads. */
  readonly other?: number;
  run(x: tf.Tensor, second: tf.Tensor): tf.Tensor;
}

/** Gives nothing where the operand does not suit. */
type Maker = (dice: Dice, shape: number[], earlier: readonly number[][]) => Operation | undefined;

const sizeOf = tf.util.sizeFromShape;
const withRows = (x: tf.Tensor, shape: readonly number[]): tf.Tensor => x.reshape([x.shape[0], ...shape]);
const axesOf = (shape: readonly number[]): number[] => [...shape.keys()];

function earlierValue(dice: Dice, earlier: readonly number[][], suits: (shape: number[]) => boolean): number {
  return dice.pick([...earlier.keys()].filter((index) => suits(earlier[index])));
}

const BINARY: Record<string, (a: tf.Tensor, b: tf.Tensor) => tf.Tensor> = {
  add: (a, b) => tf.add(a, b),
  sub: (a, b) => tf.sub(a, b.mul(0.5)),
  mul: (a, b) => tf.mul(a, b.tanh()),
  div: (a, b) => tf.div(a, b.square().add(1)),
  // tfjs cannot take the gradient of a maximum that broadcasts, or of `greater`.
  maximum: (a, b) => tf.maximum(a.add(b), a.mul(b.tanh()).add(0.11)),
  where: (a, b) => tf.where(tf.greaterEqual(a.add(b), 0.13), a.add(b), a.sub(b)),
};

const MAKERS: Record<string, Maker> = {
  unary(dice) {
    const name = dice.pick(['tanh', 'sigmoid', 'relu', 'elu', 'softplus', 'neg', 'sin', 'erf'] as const);
    return { text: name, run: (x) => x[name]() };
  },
  binary(dice, shape, earlier) {
    const broadcasts = (each: number[]): boolean =>
      each.length === shape.length &&
      each.every((length, axis) => [length, shape[axis]].includes(1) || length === shape[axis]);
    const [name, other] = [dice.pick(Object.keys(BINARY)), earlierValue(dice, earlier, broadcasts)];
    const joint = shape.map((length, axis) => Math.max(length, earlier[other][axis]));
    return { text: name, other, shape: joint, run: BINARY[name] };
  },
  weighted(dice, shape) {
    const name = dice.pick(Object.keys(BINARY));
    const weight = shape.slice(dice.below(shape.length)).map((length) => (dice.below(3) === 0 ? 1 : length));
    return { text: name, weight, run: BINARY[name] };
  },
  reduce(dice, shape) {
    const name = dice.pick(['sum', 'mean', 'max', 'min'] as const);
    const axes = dice.shuffled(axesOf(shape)).slice(dice.below(shape.length)).sort();
    const keeps = dice.flip() || axes.length === shape.length;
    const scale = name === 'sum' ? sizeOf(axes.map((axis) => shape[axis])) ** -0.5 : 1;
    return {
      text: `along ${axes} by ${name}`,
      shape: shape.flatMap((length, axis) => (axes.includes(axis) ? (keeps ? 1 : []) : length)),
      run: (x) =>
        x[name](
          axes.map((axis) => axis + 1),
          keeps,
        ).mul(scale),
    };
  },
  reduceRows(dice, shape) {
    const axes = [0, ...axesOf(shape).flatMap((axis) => (dice.flip() ? axis + 1 : []))];
    return { text: `along ${axes} of the batch`, run: (x) => x.sub(x.mean(axes, true).mul(0.5)) };
  },
  transpose(dice, shape) {
    if (shape.length < 2) return undefined;
    const order = dice.shuffled(axesOf(shape));
    const withFirst = [0, ...order.map((axis) => axis + 1)];
    return { text: `${order}`, shape: order.map((axis) => shape[axis]), run: (x) => x.transpose(withFirst) };
  },
  reshape(dice, shape) {
    const target = [sizeOf(shape)];
    for (let cuts = dice.below(HIGHEST_RANK); cuts > 0; cuts--) {
      const factor = dice.pick([1, 2, 3, 5, 13, 16, 17].filter((each) => target[0] % each === 0));
      target.splice(0, 1, target[0] / factor, factor);
    }
    return { text: '', shape: target, run: (x) => withRows(x, target) };
  },
  slice(dice, shape) {
    const begin = shape.map((length) => (dice.flip() ? 0 : dice.below(length / 2)));
    const size = shape.map((length, axis) => length - begin[axis] - dice.below((length - begin[axis]) / 2));
    return { text: `from ${begin}`, shape: size, run: (x) => x.slice([0, ...begin], [-1, ...size]) };
  },
  concat(dice, shape, earlier) {
    const axis = dice.below(shape.length);
    const other = earlierValue(
      dice,
      earlier,
      (each) => each.length === shape.length && `${each.with(axis, 0)}` === `${shape.with(axis, 0)}`,
    );
    const joint = shape.with(axis, shape[axis] + earlier[other][axis]);
    return { text: `along ${axis}`, other, shape: joint, run: (a, b) => tf.concat([a, b], axis + 1) };
  },
  pad(dice, shape) {
    const margins = shape.map((): [number, number] => [dice.below(3), dice.below(2)]);
    const padded = shape.map((length, axis) => length + margins[axis][0] + margins[axis][1]);
    return { text: margins.join(' '), shape: padded, run: (x) => x.pad([[0, 0], ...margins], 0.25) };
  },
  tile(dice, shape) {
    const repeats = shape.map(() => dice.pick([1, 1, 2, 3]));
    return {
      text: '',
      shape: shape.map((length, axis) => length * repeats[axis]),
      run: (x) => x.tile([1, ...repeats]),
    };
  },
  gather(dice, shape) {
    const axis = dice.below(shape.length);
    // For the gradient, tfjs passes over all values once for each place on the axis.
    if (shape[axis] > 65) return undefined;
    const places = Array.from({ length: dice.pick([1, 3, 17]) }, () => dice.below(shape[axis]));
    return {
      text: `${places} along ${axis}`,
      shape: shape.with(axis, places.length),
      run: (x) => x.gather(tf.tensor1d(places, 'int32'), axis + 1),
    };
  },
  softmax: () => ({ text: '', run: (x) => x.softmax().mul(3) }),
  product(dice, shape) {
    const [depth, width, turned] = [shape[shape.length - 1], dice.length(), dice.flip()];
    const result = shape.with(-1, width);
    return {
      text: turned ? 'transposed' : '',
      weight: turned ? [width, depth] : [depth, width],
      shape: result,
      run: (x, weight) =>
        tf
          .matMul(x.reshape([-1, depth]), weight, false, turned)
          .reshape([x.shape[0], ...result])
          .mul(2 * depth ** -0.5),
    };
  },
  batchedProduct(dice, shape, earlier) {
    if (shape.length < 2) return undefined;
    const [turnsLeft, turnsRight] = [dice.flip(), dice.flip()];
    const matrixOf = (each: number[], turned: boolean): number[] =>
      turned ? each.slice(-2).reverse() : each.slice(-2);
    const [stack, [height, depth]] = [shape.slice(0, -2), matrixOf(shape, turnsLeft)];
    const other = earlierValue(
      dice,
      earlier,
      (each) =>
        each.length === shape.length &&
        `${each.slice(0, -2)}` === `${stack}` &&
        matrixOf(each, turnsRight)[0] === depth,
    );
    if (other === undefined) return undefined;
    return {
      text: `transposing ${[turnsLeft, turnsRight]}`,
      other,
      shape: [...stack, height, matrixOf(earlier[other], turnsRight)[1]],
      run: (a, b) =>
        tf
          .matMul(a, b, turnsLeft, turnsRight)
          .mul(depth ** -0.5)
          .tanh(),
    };
  },
  convolution(dice, shape) {
    if (shape.length !== 3) return undefined;
    const [window, strides] = [3, 2].map(
      (most) => shape.slice(0, 2).map((length) => 1 + dice.below(Math.min(most, length))) as [number, number],
    );
    const [padding, isDepthwise] = [dice.pick(['same', 'valid'] as const), dice.below(3) === 0];
    const filters = isDepthwise ? 1 + dice.below(2) : dice.pick([1, 3, 17]);
    const area = window.map((size, axis) =>
      Math.ceil((shape[axis] - (padding === 'same' ? 0 : size - 1)) / strides[axis]),
    );
    const convolve = isDepthwise ? tf.depthwiseConv2d : tf.conv2d;
    return {
      text: `${isDepthwise ? 'depthwise, ' : ''}${padding}, strides ${strides}`,
      weight: [...window, shape[2], filters],
      shape: [...area, isDepthwise ? filters * shape[2] : filters],
      run: (x, filter) =>
        convolve(x as tf.Tensor4D, filter as tf.Tensor4D, strides, padding).mul(isDepthwise ? 1 : shape[2] ** -0.5),
    };
  },
  pooling(dice, shape) {
    if (shape.length !== 3) return undefined;
    const [window, strides] = [3, 2].map(
      (most) => shape.slice(0, 2).map((length) => 1 + dice.below(Math.min(most, length))) as [number, number],
    );
    const name = dice.pick(['maxPool', 'avgPool'] as const);
    // The gradient that tfjs gives a padded average counts the padding, though the average does not.
    const padding = name === 'maxPool' && dice.flip() ? 'same' : 'valid';
    const area = window.map((size, axis) =>
      Math.ceil((shape[axis] - (padding === 'same' ? 0 : size - 1)) / strides[axis]),
    );
    return {
      text: `${name} ${window}, ${padding}, strides ${strides}`,
      shape: [...area, shape[2]],
      run: (x) => (x as tf.Tensor4D)[name](window, strides, padding),
    };
  },
};

export const KINDS = Object.keys(MAKERS);

interface GraphNode extends Operation {
  readonly kind: string;
  readonly operand: number;
  readonly shape: number[];
}

export interface Graph {
  readonly inputShape: number[];
  /** Value 0 is the input, and node i makes value i + 1. */
  readonly nodes: readonly GraphNode[];
  readonly rowCounts: number[];
}

export function randomGraph(seed: number): Graph {
  const dice = new Dice(seed);
  let inputShape: number[];
  do inputShape = Array.from({ length: dice.pick([1, 2, 3, 3]) }, () => dice.length());
  while (sizeOf(inputShape) > MOST_VALUES);
  const shapes = [inputShape];
  // A weight at the very start makes the gradient pass through everything.
  const nodes: GraphNode[] = [
    { kind: 'weighted', text: 'add', operand: 0, shape: inputShape, weight: inputShape, run: BINARY.add },
  ];
  shapes.push(inputShape);
  for (const count = 6 + dice.below(6); nodes.length < count; ) {
    const operand = dice.below(4) === 0 ? 1 + dice.below(nodes.length) : nodes.length;
    const kind = dice.pick(KINDS);
    const operation = MAKERS[kind](dice, shapes[operand], shapes);
    const shape = operation?.shape ?? shapes[operand];
    if (!operation || sizeOf(shape) > MOST_VALUES || sizeOf(operation.weight ?? []) > MOST_WEIGHTS) continue;
    nodes.push({ ...operation, kind, operand, shape });
    shapes.push(shape);
  }
  const isSmall = shapes.every((shape) => sizeOf(shape) < MOST_VALUES / 4);
  const most = dice.pick(isSmall ? [3, 17, 65] : [2, 3, 5, 7]);
  return { inputShape, nodes, rowCounts: [1 + dice.below(Math.min(most - 1, 8)), most] };
}

export function describeGraph({ inputShape, nodes, rowCounts }: Graph): string {
  const lines = nodes.map(({ kind, text, operand, other, weight, shape }, index) => {
    const second = weight ? `, weight [${weight}]` : other === undefined ? '' : `, %${other}`;
    return `%${index + 1} [${shape}] = ${kind}(%${operand}${second}) ${text}`;
  });
  return [`%0 [${inputShape}], at ${rowCounts.join(' and ')} rows`, ...lines].join('\n');
}

/** Its output joins the values that nothing reads. */
class GraphLayer extends tf.layers.Layer {
  static className = 'GraphLayer';
  readonly #nodes: readonly GraphNode[];
  readonly #unread: readonly number[];
  #variables: (tf.LayerVariable | undefined)[] = [];

  constructor(nodes: readonly GraphNode[]) {
    super({});
    const read = new Set(nodes.flatMap(({ operand, other }) => [operand, other]));
    this.#nodes = nodes;
    this.#unread = [...nodes.keys()].filter((index) => !read.has(index + 1));
  }

  override build(): void {
    this.#variables = this.#nodes.map(
      ({ weight }, index) => weight && this.addWeight(`weight${index + 1}`, weight, 'float32', tf.initializers.zeros()),
    );
  }

  override computeOutputShape(): tf.Shape {
    return [null, this.#unread.reduce((total, index) => total + sizeOf(this.#nodes[index].shape), 0)];
  }

  override call(inputs: tf.Tensor | tf.Tensor[]): tf.Tensor {
    const values = [inputs].flat();
    for (const [index, { run, operand, other = 0 }] of this.#nodes.entries()) {
      values.push(run(values[operand], this.#variables[index]?.read() ?? values[other]));
    }
    return tf.concat(
      this.#unread.map((index) => withRows(values[index + 1], [-1])),
      1,
    );
  }
}

export function modelOfGraph({ inputShape, nodes }: Graph): tf.LayersModel {
  const inputs = tf.input({ shape: inputShape });
  return tf.model({ inputs, outputs: new GraphLayer(nodes).apply(inputs) as tf.SymbolicTensor });
}
