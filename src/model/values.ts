import type * as tf from '@tensorflow/tfjs';

const ARRAYS = { float32: Float32Array, int32: Int32Array, bool: Uint8Array };

type ArrayOf<D extends keyof typeof ARRAYS> = { float32: Float32Array; int32: Int32Array; bool: Uint8Array }[D];

/** `dataSync` is not enough: after a widening cast, the CPU backend still returns an array of the old type. */
export function tensorValues<D extends keyof typeof ARRAYS>(tensor: tf.Tensor, dtype: D): ArrayOf<D> {
  const values = tensor.dataSync();
  const Wanted: (typeof ARRAYS)[keyof typeof ARRAYS] = ARRAYS[dtype];
  return (values instanceof Wanted ? values : new Wanted(values)) as ArrayOf<D>;
}
