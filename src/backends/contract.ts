/**
 * A back end gives an executor memory, the optimizer's kernels, and runners that turn a batch into gradients or
 * outputs. The compiler describes the work as plain data that is sent to executors; training never learns which back
 * end ran it.
 */

import type { Arena } from '../optim/arena.ts';
import type { Signature, TensorData } from '../plan/signature.ts';

/** The cost of one row in a step. */
export interface Work {
  /** The number of values that the step writes. */
  readonly floats: number;
  /** The number of values in the gradients of embedding tables. */
  readonly sparseFloats: number;
}

/** A program serves any number of rows from 1. Each engine adds fields of its own. */
export interface Program {
  readonly engine: 'compiled' | 'tfjs';
  readonly signature: Signature;
  /** Known only for a compiled program. */
  readonly work?: Work;
}

export interface RunnerOptions {
  readonly threads: number;
  readonly maxRows: number;
  /** The flat weight vector, read in place at every run. */
  readonly weights: Float32Array;
}

export interface TrainingRunnerOptions extends RunnerOptions {
  /** Laid out like `weights`. A step overwrites each `dense` slot with its gradient, each `state` slot with its new value. */
  readonly gradients: Float32Array;
  /** Native only: batch statistics are those of all executors. Each step then needs `sumAcross`, and may have no rows. */
  readonly hasPeers?: boolean;
}

/** Buffers with room for `maxRows` rows, which the caller fills from the front before each run. */
export interface BatchBuffers {
  readonly inputs: readonly TensorData[];
  readonly labels: readonly TensorData[];
}

export interface StepRequest {
  readonly rows: number;
  /** The objective is the sum of `rowWeights[i]` times the loss of row i, plus `penaltyScale` times the regularisers. */
  readonly penaltyScale: number;
  /** Random values depend on these two, the layer and `positions`, and on nothing else. */
  readonly seed: number;
  readonly step: number;
  /** Replaces the values with their sums over all executors. Every executor makes the same sequence of calls. */
  readonly sumAcross?: (values: Float32Array) => Promise<unknown> | undefined;
}

/** An id may appear more than once; its rows add up. */
export interface SparseGradient {
  readonly ids: Int32Array;
  readonly rows: Float32Array;
}

/** Valid until the next run. */
export interface StepResult {
  readonly objective: number;
  readonly outputs: readonly Float32Array[];
  /** One for each `sparse` weight, in the signature's order. */
  readonly sparse: readonly SparseGradient[];
}

export interface TrainingRunner extends BatchBuffers {
  readonly rowWeights: Float32Array;
  /** Each row's index in the global batch. */
  readonly positions: Int32Array;
  /** The working memory of a step, if the back end knows it. */
  readonly scratchBytes?: number;
  step(request: StepRequest): Promise<StepResult>;
  /** Applies the layers' constraints to `weights` in place. Absent when the model has none. */
  readonly constrain?: () => Promise<void>;
  dispose(): Promise<void>;
}

/** Valid until the next run. */
interface ForwardResult {
  readonly outputs: readonly Float32Array[];
  /** Each row's loss, weighted over the outputs and without regularisers. Absent in a program without a loss. */
  readonly losses?: Float32Array;
}

export interface ForwardRunner extends BatchBuffers {
  run(rows: number): Promise<ForwardResult>;
  dispose(): Promise<void>;
}

export type BackendChoice = 'auto' | 'native' | 'onnx';

/** The type to which a training step rounds the operands of its matrix products. */
export type MatmulPrecision = 'float32' | 'bfloat16';

export interface BackendDescription {
  readonly name: 'native' | 'onnx' | 'tfjs';
  readonly instructionSet?: string;
  /** Why `'auto'` did not choose the native back end. */
  readonly reason?: string;
  /** Default: float32. */
  readonly precision?: MatmulPrecision;
  /** Why training runs in float32, although bfloat16 was requested. */
  readonly float32Reason?: string;
}

/** A field in a record of 32-bit words: `stored` dense values, then `hot` indices at which the row has a 1. */
export interface RecordField {
  /** The field's offset in the record, in words. */
  readonly at: number;
  readonly stored: number;
  readonly hot: number;
  readonly storage: 'float32' | 'int32';
  /** Has `width` values for each row. */
  readonly target: TensorData;
  readonly width: number;
}

export interface RecordCopier {
  /** Queues the `count` records that `order` lists from index `from` as the batch's rows from `targetRow` on. */
  note(records: Int32Array, order: Uint32Array | undefined, from: number, count: number, targetRow: number): void;
  /** Copies the queued records among the batch's first `rows` rows. Their arrays must still be alive. */
  copy(rows: number): void;
}

/** The memory and threads of one model on one executor. Dispose of its runners first. */
export interface Workspace {
  readonly arena: Arena;
  openTraining(program: Program, options: Omit<TrainingRunnerOptions, 'threads'>): Promise<TrainingRunner>;
  openForward(program: Program, options: Omit<RunnerOptions, 'threads'>): Promise<ForwardRunner>;
  /** Present if the back end's threads can assemble a batch from records, which are `words` words long. */
  openCopier?(words: number, fields: readonly RecordField[], maxRows: number): RecordCopier;
  dispose(): void;
}

interface DescribeOptions {
  readonly threads: number;
  readonly maxRows: number;
  readonly hasPeers?: boolean;
  readonly disassemble?: boolean;
}

export interface Backend {
  readonly description: BackendDescription;
  /** Whether runners and kernels accept arrays from outside the arena, such as memory shared with a peer. */
  readonly usesAnyMemory: boolean;
  /** `floats` is an upper bound on what will be allocated from the arena. */
  open(options: { readonly threads: number; readonly floats: number }): Workspace;
  /** The kernels generated for a program, as text. Empty for a back end that generates none. */
  describe(program: Program, options: DescribeOptions): Promise<string>;
}
