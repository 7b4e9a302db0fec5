import { z } from 'zod';
import { checkArgument, type Definition } from '../options/registry.ts';
import { withoutPadding } from './labels.ts';
import type { Metric, MetricBatch, MetricOptions } from './metric.ts';

/** A built-in metric as JSON: its class, and the options that rebuild it. */
export interface MetricSpec {
  readonly kind: string;
  readonly options: MetricOptions;
}

/** The properties of a metric that follow from its options. @internal */
export interface Behaviour {
  /** Its key among the scores, unless the options give another. */
  readonly key: string;
  readonly higherIsBetter: boolean;
  /** Default true. */
  readonly cheap?: boolean;
  readonly scoring: Scoring<unknown>;
}

/** @internal */
export interface MetricDefinition extends Definition {
  behaviour(options: MetricOptions): Behaviour;
}

/** `own` is the schema of the options that are specific to this metric. @internal */
export function defineMetric<Shape extends z.ZodRawShape>(
  name: string,
  own: Shape,
  behaviour: (options: MetricOptions & z.output<z.ZodObject<Shape>>) => Behaviour,
): MetricDefinition {
  const schema = z.strictObject({
    name: z.string().min(1).optional(),
    output: z.union([z.number().int().min(0), z.string().min(1)], "give an output's position or name").optional(),
    ...own,
  });
  return { name, schema, behaviour } as MetricDefinition;
}

/** @internal */
export const CLASSIFIER = { fromLogits: z.boolean().optional() };

/** The accumulator behind a built-in metric. @internal */
export interface Scoring<Tally> {
  empty(): Tally;
  add(tally: Tally, batch: MetricBatch): void;
  /** Leaves both unchanged. */
  merge(a: Tally, b: Tally): Tally;
  result(tally: Tally): number | number[][];
}

/** A metric that comes with shardfit. The form of its tally is not part of the API. */
export abstract class BuiltInMetric implements Metric {
  readonly name: string;
  readonly higherIsBetter: boolean;
  readonly output?: number | string;
  readonly groupCol?: string;
  /** Whether the tally is small JSON, and quick enough to keep during training. @internal */
  readonly cheap: boolean;
  /** @internal */
  readonly spec: MetricSpec;
  readonly #scoring: Scoring<unknown>;
  readonly #fromLogits?: boolean;

  /** @internal */
  constructor(definition: MetricDefinition, given: MetricOptions) {
    const options = checkArgument(definition, given) as MetricOptions;
    const { key, higherIsBetter, cheap = true, scoring } = definition.behaviour(options);
    const { groupCol, fromLogits } = options as { groupCol?: string; fromLogits?: boolean };
    this.name = options.name ?? key;
    this.higherIsBetter = higherIsBetter;
    this.output = options.output;
    this.groupCol = groupCol;
    this.cheap = cheap;
    this.spec = { kind: definition.name, options };
    this.#scoring = scoring;
    this.#fromLogits = fromLogits;
  }

  empty(): unknown {
    return this.#scoring.empty();
  }

  add(tally: unknown, batch: MetricBatch): unknown {
    if (batch.rows === 0) return tally;
    const read = this.#fromLogits === undefined ? batch : { ...batch, fromLogits: this.#fromLogits };
    this.#withMetricName(() => this.#scoring.add(tally, this.groupCol === undefined ? withoutPadding(read) : read));
    return tally;
  }

  merge(a: unknown, b: unknown): unknown {
    return this.#withMetricName(() => this.#scoring.merge(a, b));
  }

  result(tally: unknown): number | number[][] {
    return this.#scoring.result(tally);
  }

  /** Adds the metric's name to the RangeErrors with which a `Scoring` rejects bad input. */
  #withMetricName<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (cause) {
      if (!(cause instanceof RangeError)) throw cause;
      throw new RangeError(`Metric "${this.name}": ${cause.message}`, { cause });
    }
  }
}
