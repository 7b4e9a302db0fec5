/** Extras are arrays of a weight's shape that an action keeps, such as a pruning mask. Every step applies them. */
import type { VectorKernels } from '../optim/vectors.ts';

export interface ExtraKind {
  /** Its name in snapshots and checkpoints. */
  readonly key: string;
  /** 'afterUpdate' may change the new weights before they are published. 'afterConstraints' only reads them. */
  readonly runs: 'afterUpdate' | 'afterConstraints';
  /** Whether the extra depends on past steps, and so differs between executors that step independently. */
  readonly isHistory: boolean;
  apply(kernels: VectorKernels, values: Float32Array, extra: Float32Array, decay: number | undefined): void;
}

/** Momentum would revive pruned weights, so the mask follows every update. */
export const pruningMask: ExtraKind = {
  key: 'mask',
  runs: 'afterUpdate',
  isHistory: false,
  apply: (kernels, values, mask) => kernels.multiply(values, mask),
};

export const movingAverage: ExtraKind = {
  key: 'average',
  runs: 'afterConstraints',
  isHistory: true,
  apply(kernels, values, average, decay) {
    if (decay !== undefined) kernels.blend(average, values, decay);
  },
};

interface WithExtras {
  readonly values: Float32Array;
  readonly extras: Readonly<Record<string, Float32Array>>;
}

/** The extras of the pieces that one executor updates. */
export class Extras {
  readonly #kernels: VectorKernels;
  readonly #all: readonly { kind: ExtraKind; values: Float32Array; extra: Float32Array }[];

  constructor(pieces: readonly WithExtras[], kernels: VectorKernels) {
    this.#kernels = kernels;
    this.#all = [pruningMask, movingAverage].flatMap((kind) =>
      pieces.flatMap(({ values, extras }) => (extras[kind.key] ? [{ kind, values, extra: extras[kind.key] }] : [])),
    );
  }

  get history(): Float32Array[] {
    return this.#all.filter(({ kind }) => kind.isHistory).map(({ extra }) => extra);
  }

  run(moment: ExtraKind['runs'], decay: number | undefined): void {
    for (const { kind, values, extra } of this.#all) {
      if (kind.runs === moment) kind.apply(this.#kernels, values, extra, decay);
    }
  }
}
