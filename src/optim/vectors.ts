import type { Arena, UpdateKernel } from './arena.ts';
import { add, array, type Formula, mul, perStep, sub } from './expression.ts';

/** SIMD arithmetic on arrays of one arena. The arrays of a call have one length. */
export interface VectorKernels {
  /** Overwrites `target`, which may be one of the sources, with their sum in the order given. */
  sum(target: Float32Array, sources: readonly Float32Array[]): void;
  scale(target: Float32Array, factor: number): void;
  /** Moves `average` toward `values`, keeping the share `decay` of the gap. A decay of 0 copies exactly. */
  blend(average: Float32Array, values: Float32Array, decay: number): void;
  multiply(target: Float32Array, mask: Float32Array): void;
  /** Rounds to nearest, ties to even. */
  toBfloat16(target: Uint16Array, source: Float32Array): void;
  fromBfloat16(target: Float32Array, source: Uint16Array): void;
}

/** Each kernel is assembled when it is first used. */
export function vectorKernels(arena: Arena): VectorKernels {
  const kernels = new Map<string, UpdateKernel<number>>();
  const factor = perStep<number>((value) => value);

  function commonLength(views: readonly (Float32Array | Uint16Array)[]): number {
    const { length } = views[0];
    if (views.some((view) => view.length !== length)) {
      throw new RangeError(`A kernel needs arrays of one length, not ${views.map((view) => view.length).join(', ')}.`);
    }
    return length;
  }

  function overwriteFirst(
    name: string,
    views: readonly Float32Array[],
    formula: (...values: Formula<number>[]) => Formula<number>,
    factorValue = 0,
  ): void {
    let kernel = kernels.get(name);
    if (!kernel) {
      const result = formula(...views.map((_, index) => array<number>(index)));
      kernel = arena.denseKernel(views.length, { stores: new Map([[0, result]]) });
      kernels.set(name, kernel);
    }
    kernel(factorValue, [commonLength(views), ...views.map((view) => arena.addressOf(view))]);
  }

  return {
    sum: (target, sources) =>
      overwriteFirst(`sum of ${sources.length}`, [target, ...sources], (_, ...terms) => terms.reduce(add, 0)),
    scale: (target, by) => overwriteFirst('scale', [target], (value) => mul(value, factor), by),
    blend: (average, values, decay) =>
      overwriteFirst('blend', [average, values], (old, value) => add(value, mul(sub(old, value), factor)), decay),
    multiply: (target, mask) => overwriteFirst('multiply', [target, mask], mul),
    toBfloat16(target, source) {
      if (commonLength([target, source]) > 0) arena.toBfloat16(target, source);
    },
    fromBfloat16(target, source) {
      if (commonLength([source, target]) > 0) arena.fromBfloat16(target, source);
    },
  };
}
