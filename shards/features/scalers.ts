import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { MEASURED_KINDS } from './columns/kind-names.ts';
import { columnListSchema, requireFitted, requireKinds, schemaToFit } from './columns/require.ts';
import { applyStep, summariseEach } from './distributed.ts';
import { deviationOf, type Moments, meanOf } from './statistics/moments.ts';
import type { Rescaling } from './steps/numbers.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';

export interface StandardScalerOptions {
  readonly cols: readonly string[];
  /** Whether to subtract the mean. Default true. */
  readonly withMean?: boolean;
  /** Whether to divide by the sample deviation. Default true. */
  readonly withStd?: boolean;
}

export interface MinMaxScalerOptions {
  readonly cols: readonly string[];
  /** What the smallest fitted value becomes. Default 0. */
  readonly min?: number;
  /** What the largest fitted value becomes. Default 1. */
  readonly max?: number;
}

interface ScalerState {
  readonly columns: readonly Rescaling[];
}

const scalerState = z.object({
  columns: z.array(
    z.object({ column: z.string(), origin: z.number(), unit: z.number(), newOrigin: z.number(), newUnit: z.number() }),
  ),
});

const standardOptions = z.strictObject({
  cols: columnListSchema,
  withMean: z.boolean().default(true),
  withStd: z.boolean().default(true),
});
const minMaxOptions = z.strictObject({
  cols: columnListSchema,
  min: z.number().default(0),
  max: z.number().default(1),
});

/** Replaces columns of numbers with rescaled doubles. A missing value stays null. */
abstract class Scaler extends Transformer<ScalerState> {
  transform(data: XShards): Promise<XShards> {
    return rescale(data, this.state.columns, `${this.constructor.name}.transform`);
  }

  /** Converts scaled columns back to their original units. */
  inverseTransform(data: XShards): Promise<XShards> {
    const inverses = this.state.columns.map(({ column, origin, unit, newOrigin, newUnit }) => ({
      column,
      origin: newOrigin,
      unit: newUnit,
      newOrigin: origin,
      newUnit: unit,
    }));
    return rescale(data, inverses, `${this.constructor.name}.inverseTransform`);
  }
}

/** Gives each column a mean of 0 and a sample deviation of 1. A constant column becomes 0. */
export class StandardScaler extends Scaler {
  static async fit(data: XShards, options: StandardScalerOptions): Promise<StandardScaler> {
    const { cols, withMean, withStd } = checkOptions('StandardScaler.fit', standardOptions, options);
    const state = await fitColumns(data, cols, 'StandardScaler.fit', (moments) => {
      const unit = withStd ? deviationOf(moments) : 1;
      return { origin: withMean || unit === 0 ? meanOf(moments) : 0, unit, newOrigin: 0, newUnit: 1 };
    });
    return new StandardScaler('StandardScaler', state);
  }

  static fromJSON(json: unknown): StandardScaler {
    return new StandardScaler('StandardScaler', parseStored('StandardScaler', scalerState, json));
  }

  static async load(path: string): Promise<StandardScaler> {
    return new StandardScaler('StandardScaler', await readStored('StandardScaler', scalerState, path));
  }
}

/** Maps each column's fitted range to `min` and `max`, without clipping. A constant column becomes their midpoint. */
export class MinMaxScaler extends Scaler {
  static async fit(data: XShards, options: MinMaxScalerOptions): Promise<MinMaxScaler> {
    const { cols, min, max } = checkOptions('MinMaxScaler.fit', minMaxOptions, options);
    if (min >= max) throw new RangeError(`MinMaxScaler.fit: "min" (${min}) must be below "max" (${max}).`);
    const state = await fitColumns(data, cols, 'MinMaxScaler.fit', (moments) => {
      const unit = moments.max - moments.min;
      return { origin: moments.min, unit, newOrigin: unit === 0 ? (min + max) / 2 : min, newUnit: max - min };
    });
    return new MinMaxScaler('MinMaxScaler', state);
  }

  static fromJSON(json: unknown): MinMaxScaler {
    return new MinMaxScaler('MinMaxScaler', parseStored('MinMaxScaler', scalerState, json));
  }

  static async load(path: string): Promise<MinMaxScaler> {
    return new MinMaxScaler('MinMaxScaler', await readStored('MinMaxScaler', scalerState, path));
  }
}

async function fitColumns(
  data: XShards,
  columns: readonly string[],
  subject: string,
  scaleOf: (moments: Moments) => Omit<Rescaling, 'column'>,
): Promise<ScalerState> {
  requireKinds(schemaToFit(data, subject), columns, ['number', 'boolean'], subject);
  const moments = await summariseEach(data, 'moments', columns);
  const empty = columns.find((_, index) => moments[index].count === 0);
  if (empty !== undefined)
    throw new RangeError(`${subject}: column "${empty}" has only missing values. Remove it from \`cols\`.`);
  return { columns: columns.map((column, index) => ({ column, ...scaleOf(moments[index]) })) };
}

async function rescale(data: XShards, columns: readonly Rescaling[], subject: string): Promise<XShards> {
  requireFitted(data, columns, MEASURED_KINDS, subject);
  return applyStep(data, { name: 'rescale', state: columns });
}
