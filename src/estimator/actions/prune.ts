import { z } from 'zod';
import type { Trigger } from '../../../triggers/trigger.ts';
import { matches } from '../../optim/groups.ts';
import { checkArgument } from '../../options/registry.ts';
import type { WeightSlot } from '../../plan/signature.ts';
import { pruningMask } from '../../training/extras.ts';
import type { WeightState } from '../../training/protocol.ts';
import type { Action, ActionContext } from './action.ts';

export interface PruneOptions {
  /** The share of zeros to reach in each pruned weight. */
  readonly sparsity: number;
  /** `'polynomial'` rises from `initialSparsity` at `begin` to `sparsity` at `end`. It is the default when `end` is given. */
  readonly schedule?: 'polynomial' | 'constant';
  readonly initialSparsity?: number;
  readonly power?: number;
  /** Masks are recomputed at step `begin`, every `frequency` steps after it, and at `end`. Defaults: 0, 100, never. */
  readonly begin?: number;
  readonly frequency?: number;
  readonly end?: number;
  /** Names of layers or weights, or patterns. Default: every kernel that is trained. */
  readonly match?: string | RegExp | readonly (string | RegExp)[];
}

const share = z.number().min(0).lt(1);
const pattern = z.union([z.string(), z.instanceof(RegExp)]);
const schema = z
  .strictObject({
    sparsity: share,
    schedule: z.enum(['polynomial', 'constant']).optional(),
    initialSparsity: share.default(0),
    power: z.number().positive().default(3),
    begin: z.int().min(0).default(0),
    frequency: z.int().min(1).default(100),
    end: z.int().min(1).optional(),
    match: z
      .union([pattern, z.array(pattern).min(1)], 'it must be a name, a regular expression or a list of them')
      .default(/kernel(_\d+)?$/),
  })
  .refine(({ begin, end = Infinity }) => end > begin, '"end" must be after "begin"')
  .refine(
    ({ schedule, end }) => schedule !== 'polynomial' || end !== undefined,
    'a polynomial schedule needs an "end"',
  );

/** Magnitude pruning: zeroes the smallest values of each kernel on a schedule, and keeps them zero. */
export class Prune implements Action {
  /** @internal */
  static readonly definition = { name: 'Prune', schema };
  readonly when: Trigger;
  /** @internal */
  readonly extras = [pruningMask.key];
  readonly #options: z.output<typeof schema>;
  #sparsity = 0;

  constructor(options: PruneOptions) {
    this.#options = checkArgument(Prune.definition, options);
    this.when = {
      fires: ({ iteration }) => this.#nextStepFrom(iteration) === iteration,
      horizon: ({ iteration }) => ({ iteration: this.#nextStepFrom(iteration + 1) }),
      toString: () => 'Prune',
    };
  }

  /** The measured share of zeros in the pruned weights, when masks were last chosen. */
  get sparsity(): number {
    return this.#sparsity;
  }

  async start(context: ActionContext): Promise<void> {
    const { signature } = context.fit;
    if (!signature.weights.some((slot) => this.#covers(slot))) {
      const names = signature.weights.map(({ name }) => name).join(', ');
      throw new RangeError(
        `Prune: "match" (${this.#options.match}) fits no weight that is trained. The weights are: ${names}.`,
      );
    }
    const weights = await context.fit.weights();
    if (weights.some(({ extras }) => extras[pruningMask.key])) this.#measure(weights);
    else if (context.iteration >= this.#options.begin) await this.run(context);
  }

  async run(context: ActionContext): Promise<void> {
    const { fit, iteration, report } = context;
    // Pruning would turn NaN into zeros, and hide the divergence.
    if (fit.divergence) return;
    const sparsity = this.#sparsityAt(iteration);
    const weights = (await fit.weights()).map((weight, index) =>
      this.#covers(fit.signature.weights[index]) ? pruned(weight, sparsity) : weight,
    );
    await fit.replace(weights);
    report('sparsity', this.#measure(weights));
  }

  async finish(context: ActionContext): Promise<void> {
    const { fit } = context;
    fit.note(`${(100 * this.#measure(await fit.weights())).toFixed(1)}% of the pruned weights are zero.`);
  }

  #covers({ name, role }: WeightSlot): boolean {
    return (role === 'dense' || role === 'sparse') && [this.#options.match].flat().some((each) => matches(each, name));
  }

  #nextStepFrom(step: number): number | undefined {
    const { begin, frequency, end = Infinity } = this.#options;
    if (step > end) return undefined;
    return Math.min(end, begin + Math.max(0, Math.ceil((step - begin) / frequency)) * frequency);
  }

  #sparsityAt(step: number): number {
    const { sparsity, schedule, initialSparsity, power, begin, end } = this.#options;
    if (schedule === 'constant' || end === undefined) return sparsity;
    return sparsity + (initialSparsity - sparsity) * (1 - Math.min(1, (step - begin) / (end - begin))) ** power;
  }

  #measure(weights: readonly WeightState[]): number {
    const covered = weights.filter(({ extras }) => extras[pruningMask.key]).map(({ values }) => values);
    const zeros = covered.reduce((sum, values) => values.reduce((count, value) => count + Number(value === 0), sum), 0);
    const size = covered.reduce((sum, { length }) => sum + length, 0);
    this.#sparsity = zeros / Math.max(1, size);
    return this.#sparsity;
  }
}

function pruned(weight: WeightState, sparsity: number): WeightState {
  const { values } = weight;
  // Round up to reach the requested sparsity. The epsilon keeps 0.7 × 10 from rounding up to 8.
  const dropped = Math.min(values.length - 1, Math.max(0, Math.ceil(values.length * sparsity - 1e-9)));
  const threshold = values.map(Math.abs).sort()[dropped];
  const mask = values.map((value) => Number(Math.abs(value) >= threshold));
  return { ...weight, values: masked(values, mask), extras: { ...weight.extras, [pruningMask.key]: mask } };
}

export function masked(values: Float32Array, mask: Float32Array | undefined): Float32Array {
  return mask ? values.map((value, index) => (mask[index] ? value : 0)) : values;
}
