import type { AttributesByOp, Op } from '../../../plan/operators.ts';
import type { Value } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import type { Tensor } from '../graph/tensor.ts';

export interface OpCall<O extends Op> {
  readonly builder: KernelBuilder;
  readonly operands: readonly Tensor[];
  readonly attributes: AttributesByOp[O];
  readonly inputs: readonly Value[];
  readonly outputs: readonly Value[];
  /** The shape of the first output. */
  readonly shape: Value['shape'];
  /** The row count over all threads, as an int32 scalar. */
  readonly rows: Tensor;
}

/** How each of these operators becomes tensors and kernels. */
export type OpLowerings<Ops extends Op> = { readonly [O in Ops]: (call: OpCall<O>) => Tensor | readonly Tensor[] };
