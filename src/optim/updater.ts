/**
 * The optimizer on one executor: it sums the gradients of the weights held here, clips them and updates in place.
 * It knows nothing of sockets; what it needs from other executors is a few sums, through `sumAcross`.
 */
import type { Arena } from './arena.ts';
import type { StepContext } from './expression.ts';
import { settingsOf } from './groups.ts';
import { type Clipping, FLUSH_EVERY, PassBuilder, type PassName, type UpdatePass } from './passes.ts';
import { needsOf } from './resolve.ts';
import { RowGradient } from './row-gradient.ts';
import type { OptimizerSpec } from './spec.ts';

/** A weight, or this executor's part of one. Every executor lists the same segments in the same order. */
export interface Segment {
  readonly name: string;
  /** The weight's index. */
  readonly weight: number;
  /** The shape of the whole weight. */
  readonly shape: readonly number[];
  readonly values: Float32Array;
  /** One array for each of the optimizer's `stateSlots`, laid out like `values`. Zero before the first step. */
  readonly state: readonly Float32Array[];
  /** Summed in this order, and left unchanged. A table has none. */
  readonly gradients?: readonly Float32Array[];
  /** Whether other executors hold the rest of this weight. Otherwise each has all of it. */
  readonly sliced: boolean;
  /** An embedding, whose gradient comes through `addRows`. */
  readonly table?: boolean;
  /** For a sliced table, the row of the whole table at which `values` starts. */
  readonly firstRow?: number;
}

export interface UpdaterOptions extends Clipping {
  readonly spec: OptimizerSpec;
  readonly arena: Arena;
  readonly segments: readonly Segment[];
}

export interface ApplyOptions {
  /** Updates already made. */
  readonly iteration: number;
  readonly rate: number;
  readonly measureNorm: boolean;
  /** Adds the values of all executors, with the same result on each. */
  readonly sumAcross: (values: Float64Array) => Promise<Float64Array>;
}

interface Part {
  readonly segment: Segment;
  readonly rows?: RowGradient;
  readonly frozen: boolean;
  /** The weight's position among the distinct weights. */
  readonly position: number;
  run(pass: PassName, step: StepContext): void;
}

/** How many state arrays the optimizer keeps for each weight. */
export function stateSlots(spec: OptimizerSpec): number {
  return needsOf(spec).slots;
}

export class Updater {
  readonly #options: UpdaterOptions;
  readonly #passes = new Map<string, UpdatePass>();
  readonly #parts: Part[];
  readonly #trained: Part[];
  readonly #weightCount: number;
  readonly #normsEach: number;

  constructor(options: UpdaterOptions) {
    const weights = [...new Set(options.segments.map(({ weight }) => weight))];
    this.#options = options;
    this.#weightCount = weights.length;
    this.#normsEach = needsOf(options.spec).norms;
    this.#parts = options.segments.map((segment) => this.#partOf(segment, weights.indexOf(segment.weight)));
    this.#trained = this.#parts.filter(({ frozen }) => !frozen);
  }

  /** Adds to the gradient that a table has in the next `apply`. Ids may repeat, and rows may lie anywhere. */
  addRows(segmentIndex: number, ids: Int32Array, rows: Float32Array): void {
    const { segment, rows: gradient } = this.#parts[segmentIndex];
    if (!gradient) throw new TypeError(`Weight "${segment.name}" is not a table, so it takes no rows.`);
    if (rows.length < ids.length * gradient.width) {
      throw new RangeError(`${ids.length} rows of "${segment.name}" do not fit in ${rows.length} values.`);
    }
    const [height] = segment.shape;
    for (let index = 0; index < ids.length; index++) {
      if (ids[index] < 0 || ids[index] >= height) {
        throw new RangeError(`Id ${ids[index]} is outside "${segment.name}", whose ids run from 0 to ${height - 1}.`);
      }
    }
    gradient.add(ids, rows, segment.firstRow ?? 0);
  }

  /** Makes one update. With `clipNorm` or `measureNorm`, returns the whole gradient's norm after `clipValue`. */
  async apply({ iteration, rate, measureNorm, sumAcross }: ApplyOptions): Promise<number | undefined> {
    const { clipNorm } = this.#options;
    const step = { rate, t: iteration + 1, clipScale: 1, norms: [] };
    try {
      let norm: number | undefined;
      if (clipNorm !== undefined || measureNorm) {
        const squares = await this.#sumSquares('gradientNorm', 1, step, sumAcross);
        norm = Math.sqrt(squares.reduce((a, b) => a + b, 0));
        if (clipNorm !== undefined && norm > clipNorm) step.clipScale = clipNorm / norm;
      }
      const flushes = !this.#options.arena.flushesSubnormals && step.t % FLUSH_EVERY === 0;
      const each = this.#normsEach;
      const squares = each > 0 ? await this.#sumSquares('ruleNorms', each, step, sumAcross) : undefined;
      for (const { run, position, segment } of this.#trained) {
        const own = squares?.subarray(position * each, (position + 1) * each);
        run('update', own ? { ...step, norms: Array.from(own, Math.sqrt) } : step);
        if (flushes && segment.state.length > 0) run('flush', step);
      }
      return norm;
    } finally {
      for (const { rows } of this.#parts) rows?.clear();
    }
  }

  /** Returns `each` sums per weight. Replicated weights are added after the exchange, so that they count once. */
  async #sumSquares(
    pass: PassName,
    each: number,
    step: StepContext,
    sumAcross: ApplyOptions['sumAcross'],
  ): Promise<Float64Array> {
    const { totals } = this.#options.arena;
    const whole = new Float64Array(this.#weightCount * each);
    const sliced = new Float64Array(whole.length);
    for (const { run, position, segment } of this.#trained) {
      totals.fill(0);
      run(pass, step);
      const sums = segment.sliced ? sliced : whole;
      for (let index = 0; index < each; index++) sums[position * each + index] += totals[index];
    }
    if (!this.#trained.some(({ segment }) => segment.sliced)) return whole;
    const summed = await sumAcross(sliced);
    return whole.map((value, index) => value + summed[index]);
  }

  #partOf(segment: Segment, position: number): Part {
    const { arena, spec } = this.#options;
    const { name, values, state, shape, table } = segment;
    const gradients = table ? [] : (segment.gradients ?? []);
    if (gradients.some(({ length }) => length !== values.length)) {
      throw new RangeError(`A gradient of "${name}" does not have the ${values.length} values of its segment.`);
    }
    const { learningRate, weightDecay, frozen } = settingsOf(spec, name);
    const rateFactor = learningRate === spec.learningRate ? 1 : learningRate / spec.learningRate;
    const rows = table ? new RowGradient(arena, values.length, shape) : undefined;
    const addresses = [values, ...state, ...gradients].map((view) => arena.addressOf(view));
    const passes: Partial<Record<PassName, UpdatePass>> = {};
    const run = (pass: PassName, step: StepContext): void => {
      if (values.length === 0) return;
      passes[pass] ??= this.#passFor(pass, weightDecay, table ? 'table' : gradients.length);
      passes[pass](rateFactor === 1 ? step : { ...step, rate: step.rate * rateFactor }, values.length, addresses, rows);
    };
    return { segment, rows, frozen, position, run };
  }

  #passFor(name: PassName, weightDecay: number, sources: number | 'table'): UpdatePass {
    const key = `${name} ${weightDecay} ${sources}`;
    let pass = this.#passes.get(key);
    if (!pass) {
      const builder = new PassBuilder(this.#options.arena, { ...this.#options.spec, weightDecay }, this.#options);
      pass = sources === 'table' ? builder.table(name) : builder.dense(name, sources);
      this.#passes.set(key, pass);
    }
    return pass;
  }
}
