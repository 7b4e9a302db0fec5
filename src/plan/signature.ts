/** A model's inputs and outputs, and the offsets of its weights in the flat vector. */

export type TensorData = Float32Array | Int32Array;

export interface TensorSlot {
  readonly name: string;
  readonly dtype: 'float32' | 'int32';
  /** The shape of one row, without the batch axis. */
  readonly shape: readonly number[];
}

/**
 * - `dense`: trained, with a gradient as large as itself.
 * - `sparse`: a trained table whose gradient is ids and rows.
 * - `state`: assigned by the step, as the moving statistics of batch normalisation are.
 * - `frozen`: never changed.
 */
export type WeightRole = 'dense' | 'sparse' | 'state' | 'frozen';

export interface WeightSlot {
  /** `originalName` in tfjs. Slots are listed in an order that does not depend on which layers are trainable. */
  readonly name: string;
  readonly shape: readonly number[];
  readonly role: WeightRole;
  /** The weight's offset in the flat vector, which is ordered by role as listed above and has no gaps. */
  readonly offset: number;
  readonly size: number;
}

/** A time step is padding when all of this input's values for that step equal `padding`. */
export interface MaskSource {
  readonly input: number;
  readonly padding: number;
}

/** An output whose padded time steps are excluded from losses and metrics. */
export interface StepMask {
  readonly output: number;
  /** The label slot that holds each step's weight in its row's loss: 0 for padding. */
  readonly label: number;
  /** A time step is padding when any source marks it so. */
  readonly sources: readonly MaskSource[];
}

export interface Signature {
  readonly inputs: readonly TensorSlot[];
  readonly outputs: readonly TensorSlot[];
  /** One for each output and then one for each mask, or none in a program without a loss. */
  readonly labels: readonly TensorSlot[];
  readonly masks?: readonly StepMask[];
  /** Set for an ensemble whose members each have a loss. Above 1, a last input gives each row's fold. */
  readonly folds?: number;
  readonly weights: readonly WeightSlot[];
}
