import * as tf from '@tensorflow/tfjs';

export interface TapeNode {
  readonly id: number;
  readonly kernelName: string;
  /** Before tfjs calls `gradient`, it prunes these to the inputs whose gradients it needs. */
  readonly inputs: tf.NamedTensorMap;
  readonly outputs: readonly tf.Tensor[];
  readonly saved: readonly tf.Tensor[];
  gradient(this: TapeNode, dys: readonly (tf.Tensor | null)[]): Record<string, () => tf.Tensor>;
}

/** Undefined while tfjs records nothing. */
export function activeTape(): TapeNode[] | undefined {
  const { gradientDepth, kernelDepth, activeTape: tape } = tf.engine().state;
  return gradientDepth > 0 && kernelDepth === 0 ? (tape as unknown as TapeNode[]) : undefined;
}

/** The tensors that `results` are computed from, and that no node of the tape made. */
export function sourcesOf(tape: readonly TapeNode[], results: readonly tf.Tensor[]): tf.Tensor[] {
  const needed = new Set(results);
  for (const { inputs, outputs } of tape.toReversed()) {
    if (outputs.filter((output) => needed.delete(output)).length === 0) continue;
    for (const input of Object.values(inputs)) needed.add(input);
  }
  return [...needed];
}

/** Backpropagates `seeds` through the tape to `sources`. A source that no result depends on gets no gradient. */
export function backpropagate(
  tape: readonly TapeNode[],
  seeds: readonly (readonly [result: tf.Tensor, gradient: tf.Tensor])[],
  sources: readonly tf.Tensor[],
): Map<tf.Tensor, tf.Tensor> {
  const dependent = new Set(sources);
  for (const { inputs, outputs } of tape) {
    if (Object.values(inputs).some((input) => dependent.has(input)))
      for (const output of outputs) dependent.add(output);
  }
  const gradients = new Map<tf.Tensor, tf.Tensor>();
  const accumulate = (tensor: tf.Tensor, gradient: tf.Tensor): void => {
    if (gradient.dtype !== 'float32' || !tf.util.arraysEqual(gradient.shape, tensor.shape)) {
      throw new Error(`A tensor of shape [${tensor.shape}] got a gradient of ${gradient.dtype}[${gradient.shape}].`);
    }
    const earlier = gradients.get(tensor);
    gradients.set(tensor, earlier ? tf.add(earlier, gradient) : gradient);
  };
  for (const [result, gradient] of seeds) accumulate(result, gradient);
  for (const node of tape.toReversed()) {
    if (!node.outputs.some((output) => dependent.has(output) && gradients.has(output))) continue;
    const byInput = node.gradient(node.outputs.map((output) => gradients.get(output) ?? null));
    for (const [name, input] of Object.entries(node.inputs))
      if (dependent.has(input)) accumulate(input, byInput[name]());
  }
  return gradients;
}
