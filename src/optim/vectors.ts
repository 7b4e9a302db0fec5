import type { Arena } from './arena.ts';
import { narrowingRoutine, wideningRoutine } from './simd/bfloat16.ts';
import { add, array, type Expr, mul, scalar, sub } from './simd/expression.ts';
import { denseKernel, type Kernel } from './simd/loops.ts';
import type { Routine } from './simd/module.ts';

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
  const kernels = new Map<string, Kernel<number>>();
  const factor = scalar<number>((value) => value);
  let narrow: Routine | undefined;
  let widen: Routine | undefined;

  function countAndAddresses(views: readonly (Float32Array | Uint16Array)[]): number[] {
    const { length } = views[0];
    if (views.some((view) => view.length !== length)) {
      throw new RangeError(`A kernel needs arrays of one length, not ${views.map((view) => view.length).join(', ')}.`);
    }
    return [length, ...views.map((view) => arena.addressOf(view))];
  }

  function overwriteFirst(
    name: string,
    views: readonly Float32Array[],
    formula: (...values: Expr<number>[]) => Expr<number>,
    factorValue = 0,
  ): void {
    let kernel = kernels.get(name);
    if (!kernel) {
      const result = formula(...views.map((_, index) => array<number>(index)));
      kernel = denseKernel(arena, views.length, { stores: new Map([[0, result]]) });
      kernels.set(name, kernel);
    }
    kernel(factorValue, countAndAddresses(views));
  }

  return {
    sum: (target, sources) =>
      overwriteFirst(`sum of ${sources.length}`, [target, ...sources], (_, ...terms) => terms.reduce(add, 0)),
    scale: (target, by) => overwriteFirst('scale', [target], (value) => mul(value, factor), by),
    blend: (average, values, decay) =>
      overwriteFirst('blend', [average, values], (old, value) => add(value, mul(sub(old, value), factor)), decay),
    multiply: (target, mask) => overwriteFirst('multiply', [target, mask], mul),
    toBfloat16(target, source) {
      narrow ??= narrowingRoutine(arena);
      narrow(...countAndAddresses([target, source]));
    },
    fromBfloat16(target, source) {
      widen ??= wideningRoutine(arena);
      widen(...countAndAddresses([source, target]));
    },
  };
}
