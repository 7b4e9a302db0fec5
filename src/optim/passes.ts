/**
 * Builds a kernel for each pass of an update. A kernel's arrays are the weights, then the state, then the gradient's
 * sources. The norm passes write nothing, so a step that is abandoned while norms are exchanged has no effect.
 */
import type { Arena, LoopBody } from './arena.ts';
import {
  absolute,
  add,
  array,
  clamped,
  type Formula,
  less,
  mul,
  perStep,
  type StepContext,
  zeroWhere,
} from './expression.ts';
import { needsOf, updateOf } from './resolve.ts';
import type { RowGradient } from './row-gradient.ts';
import type { OptimizerSpec } from './spec.ts';

export type PassName = 'gradientNorm' | 'ruleNorms' | 'update' | 'flush';

/** Runs over the arrays at `addresses`, each of `length` values; the gradient of a table comes as `rows`. */
export type UpdatePass = (step: StepContext, length: number, addresses: readonly number[], rows?: RowGradient) => void;

export interface Clipping {
  readonly clipNorm?: number;
  readonly clipValue?: readonly [number, number];
}

// Decaying state becomes subnormal (below 1e-38), where arithmetic is many times slower, and WebAssembly has no
// flush-to-zero mode. Flushing every step made Adam a quarter slower, so flush periodically, at a safe threshold.
export const FLUSH_EVERY = 16;
const FLUSH_BELOW = 1e-30;

const flushed = (value: Formula): Formula => zeroWhere(less(absolute(value), FLUSH_BELOW), value);
const clipScale = perStep((step) => step.clipScale);

export class PassBuilder {
  readonly #arena: Arena;
  readonly #spec: OptimizerSpec;
  readonly #clipping: Clipping;
  readonly #w: Formula = array(0);
  readonly #state: Formula[];

  constructor(arena: Arena, spec: OptimizerSpec, clipping: Clipping) {
    this.#arena = arena;
    this.#spec = spec;
    this.#clipping = clipping;
    this.#state = Array.from({ length: needsOf(spec).slots }, (_, slot) => array(1 + slot));
  }

  dense(name: PassName, sources: number): UpdatePass {
    const held = 1 + this.#state.length;
    const sum = Array.from({ length: sources }, (_, source) => array(held + source)).reduce(add, 0);
    const kernel = this.#arena.denseKernel(held + sources, this.#body(name, sum, this.#state));
    return (step, length, addresses) => kernel(step, [length, ...addresses]);
  }

  /** Idle rows, which have no gradient, get the rule folded for a zero gradient. For some rules that is a no-op. */
  table(name: PassName): UpdatePass {
    const held = 1 + this.#state.length;
    if (!this.#visitsIdleRows(name === 'flush' ? 'update' : name)) return this.#usedRows(name);
    if (name === 'flush') return this.dense(name, 0);
    const kernel = this.#arena.everyRowKernel(held, this.#body(name, array(held), this.#state), this.#idleBody(name));
    return (step, _length, addresses, gradient) => {
      const { rows, width, sums, sumOfRow } = gradient as RowGradient;
      kernel(step, [rows, this.#arena.addressOf(sumOfRow), width, ...addresses, this.#arena.addressOf(sums)]);
    };
  }

  // To keep the cost proportional to the rows used, rows are flushed as they are updated and not in a separate pass.
  #usedRows(name: PassName): UpdatePass {
    if (name === 'flush') return () => {};
    const held = 1 + this.#state.length;
    const body = this.#body(name, array(held), this.#state);
    const stores = new Map([...body.stores].map(([index, value]) => [index, index === 0 ? value : flushed(value)]));
    const kernel = this.#arena.listedRowsKernel(held, { ...body, stores });
    return (step, _length, addresses, gradient) => {
      const { count, width, sums, rowOfSum } = gradient as RowGradient;
      kernel(step, [count, this.#arena.addressOf(rowOfSum), width, ...addresses, this.#arena.addressOf(sums)]);
    };
  }

  #visitsIdleRows(name: PassName): boolean {
    const { stores, squares = [] } = this.#body(name, 0, this.#state);
    return !this.#spec.lazy && (stores.size > 0 || squares.some((expr) => expr !== 0));
  }

  // A row that has not been used recently has zero momentum, so its weights do not move and need no root or division.
  #idleBody(name: PassName): LoopBody<StepContext> {
    const idle = this.#body(name, 0, this.#state);
    if (!idle.stores.has(0) || this.#state.length === 0) return idle;
    const resting = this.#body(name, 0, this.#state.with(0, 0));
    return resting.stores.has(0) ? idle : { ...idle, shortcut: { zeroArray: 1, body: resting } };
  }

  #body(name: PassName, sum: Formula, state: readonly Formula[]): LoopBody<StepContext> {
    if (name === 'flush') return { stores: new Map(state.map((value, slot) => [1 + slot, flushed(value)])) };
    const { clipNorm, clipValue } = this.#clipping;
    const stores = new Map<number, Formula>();
    const bounded = clipValue ? clamped(sum, ...clipValue) : sum;
    if (name === 'gradientNorm') return { stores, squares: [bounded] };
    const g = clipNorm === undefined ? bounded : mul(bounded, clipScale);
    const update = updateOf(this.#spec, { w: this.#w, g, state });
    if (name === 'ruleNorms') return { stores, squares: update.norms };
    update.state.forEach((value, slot) => {
      if (value !== state[slot]) stores.set(1 + slot, value);
    });
    if (update.w !== this.#w) stores.set(0, update.w);
    return { stores };
  }
}
