/**
 * The up to three passes of an update, as kernels. Their arrays are the weights, then the state, then the gradient's
 * sources. Only the last pass writes, so a step that is abandoned while norms are exchanged has changed nothing.
 */
import type { Arena } from './arena.ts';
import { needsOf, updateOf } from './recipes.ts';
import type { RowGradient } from './row-gradient.ts';
import { abs, add, array, clamp, type Expr, less, mul, type Step, scalar, zeroWhere } from './simd/expression.ts';
import { type Body, denseKernel } from './simd/loops.ts';
import { everyRowKernel, listedRowsKernel } from './simd/rows.ts';
import type { OptimizerSpec } from './spec.ts';

export type PassName = 'gradientNorm' | 'recipeNorms' | 'update';

/** Runs over the arrays at `addresses`, each of `length` values; the gradient of a table comes as `rows`. */
export type Pass = (step: Step, length: number, addresses: readonly number[], rows?: RowGradient) => void;

export interface Clipping {
  readonly clipNorm?: number;
  readonly clipValue?: readonly [number, number];
}

// Arithmetic on subnormal floats is many times slower, and WebAssembly cannot switch it off. State is flushed well
// above them (they start at 1e-38), so that its products with a decay or a rate stay normal too.
const FLUSH_BELOW = 1e-32;

const clipScale = scalar((step) => step.clipScale);

/** Builds the passes of one optimizer. */
export class PassBuilder {
  readonly #arena: Arena;
  readonly #spec: OptimizerSpec;
  readonly #clipping: Clipping;
  readonly #w: Expr = array(0);
  readonly #state: Expr[];

  constructor(arena: Arena, spec: OptimizerSpec, clipping: Clipping) {
    this.#arena = arena;
    this.#spec = spec;
    this.#clipping = clipping;
    this.#state = Array.from({ length: needsOf(spec).slots }, (_, slot) => array(1 + slot));
  }

  dense(name: PassName, sources: number): Pass {
    const held = 1 + this.#state.length;
    const sum = Array.from({ length: sources }, (_, source) => array(held + source)).reduce(add, 0);
    const kernel = denseKernel(this.#arena, held + sources, this.#body(name, sum, this.#state));
    return (step, length, addresses) => kernel(step, [length, ...addresses]);
  }

  /** Rows without a gradient get the recipe as it folds for a zero one, which for some recipes is nothing at all. */
  table(name: PassName): Pass {
    const held = 1 + this.#state.length;
    const body = this.#body(name, array(held), this.#state);
    const idle = this.#idleBody(name);
    const everyRow = !this.#spec.lazy && (idle.stores.size > 0 || idle.squares?.some((expr) => expr !== 0));
    const kernel = everyRow ? everyRowKernel(this.#arena, held, body, idle) : listedRowsKernel(this.#arena, held, body);
    return (step, _length, addresses, gradient) => {
      const { rows, count, width, sums, sumOfRow, rowOfSum } = gradient as RowGradient;
      const index = everyRow ? sumOfRow : rowOfSum;
      kernel(step, [everyRow ? rows : count, index.byteOffset, width, ...addresses, sums.byteOffset]);
    };
  }

  // A row that was never used, or not for long, has no momentum: its weights rest, and need no root or division.
  #idleBody(name: PassName): Body<Step> {
    const idle = this.#body(name, 0, this.#state);
    if (!idle.stores.has(0) || this.#state.length === 0) return idle;
    const resting = this.#body(name, 0, this.#state.with(0, 0));
    return resting.stores.has(0) ? idle : { ...idle, shortcut: { zeroArray: 1, body: resting } };
  }

  #body(name: PassName, sum: Expr, state: readonly Expr[]): Body<Step> {
    const { clipNorm, clipValue } = this.#clipping;
    const stores = new Map<number, Expr>();
    const clamped = clipValue ? clamp(sum, ...clipValue) : sum;
    if (name === 'gradientNorm') return { stores, squares: [clamped] };
    const g = clipNorm === undefined ? clamped : mul(clamped, clipScale);
    const update = updateOf(this.#spec, { w: this.#w, g, state });
    if (name === 'recipeNorms') return { stores, squares: update.norms };
    update.state.forEach((value, slot) => {
      if (value !== state[slot]) stores.set(1 + slot, zeroWhere(less(abs(value), FLUSH_BELOW), value));
    });
    if (update.w !== this.#w) stores.set(0, update.w);
    return { stores };
  }
}
