import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { SCALARS } from './columns/kind-names.ts';
import { columnListSchema, requireKinds, requireUnused, schemaOf } from './columns/require.ts';
import { applyStep } from './distributed.ts';
import type { CrossState } from './steps/categories.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';

export interface HashedCrossOptions {
  /** With a single column, its values are simply hashed into the buckets. */
  readonly cols: readonly string[];
  readonly buckets: number;
  /** Default: the columns' names joined by "_x_", or "name_bucket" for one. */
  readonly outputCol?: string;
}

const KIND = 'HashedCross';

// Ids may be fed as float32, which holds integers exactly only up to 2^24.
const buckets = z
  .int()
  .min(1)
  .max(2 ** 24);
const fitOptions = z.strictObject({ cols: columnListSchema, buckets, outputCol: z.string().optional() });
const crossState = z.object({ columns: columnListSchema, buckets, outputCol: z.string() });

/** Adds an id from 0 to `buckets - 1` for each combination of the columns' values. It keeps no vocabulary. */
export class HashedCross extends Transformer<CrossState> {
  static async fit(data: XShards, options: HashedCrossOptions): Promise<HashedCross> {
    const { cols, buckets, outputCol } = checkOptions('HashedCross.fit', fitOptions, options);
    requireKinds(schemaOf(data, 'HashedCross.fit'), cols, SCALARS, 'HashedCross.fit');
    const name = outputCol ?? (cols.length > 1 ? cols.join('_x_') : `${cols[0]}_bucket`);
    return new HashedCross(KIND, { columns: cols, buckets, outputCol: name });
  }

  static fromJSON(json: unknown): HashedCross {
    return new HashedCross(KIND, parseStored(KIND, crossState, json));
  }

  static async load(path: string): Promise<HashedCross> {
    return new HashedCross(KIND, await readStored(KIND, crossState, path));
  }

  get outputCol(): string {
    return this.state.outputCol;
  }

  /** The `inputDim` of its embedding. */
  get buckets(): number {
    return this.state.buckets;
  }

  async transform(data: XShards): Promise<XShards> {
    const subject = 'HashedCross.transform';
    requireKinds(schemaOf(data, subject), this.state.columns, SCALARS, subject);
    requireUnused(data.schema, this.outputCol, 'outputCol', subject);
    return applyStep(data, { name: 'hashCross', state: this.state });
  }
}
