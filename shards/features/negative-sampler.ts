import type { DataType } from 'apache-arrow';
import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import type { XShards } from '../xshards.ts';
import { KEY_TYPES, type KeyType } from './columns/key-values.ts';
import { keyTypeOf, typesOf } from './columns/kind.ts';
import { requireKinds, schemaOf, schemaToFit } from './columns/require.ts';
import { applyStep, summarise } from './distributed.ts';
import { parseStored, readStored } from './stored.ts';
import { Transformer } from './transformer.ts';

export interface NegativeSamplerOptions {
  readonly userCol: string;
  readonly itemCol: string;
  /** The name of the output column of ones and zeros. Default "label". */
  readonly labelCol?: string;
}

export interface SamplingOptions {
  /** Negatives per pair. Default 4. */
  readonly negatives?: number;
  /** Default 0. */
  readonly seed?: number;
  /** More pairs that are never drawn as negatives, such as the training set when sampling for a test set. */
  readonly exclude?: XShards;
}

interface SamplerState extends Required<NegativeSamplerOptions> {
  readonly itemType: KeyType;
  readonly items: readonly string[];
}

const KIND = 'NegativeSampler';

const columns = { userCol: z.string(), itemCol: z.string(), labelCol: z.string().default('label') };
const samplerState = z.object({ ...columns, itemType: z.enum(KEY_TYPES), items: z.array(z.string()) });
const samplingOptions = z.strictObject({
  negatives: z.int().min(1).max(10_000).default(4),
  seed: z.int().default(0),
  exclude: z.custom<XShards>().optional(),
});

/** Adds negative examples to a recommender's (user, item) pairs: items that the user is not paired with. */
export class NegativeSampler extends Transformer<SamplerState> {
  /** Learns the items to draw from. */
  static async fit(data: XShards, options: NegativeSamplerOptions): Promise<NegativeSampler> {
    const subject = 'NegativeSampler.fit';
    const schema = schemaToFit(data, subject);
    const names = checkOptions(subject, z.strictObject(columns), options);
    if (new Set(Object.values(names)).size < 3)
      throw new RangeError(`${subject}: \`userCol\`, \`itemCol\` and \`labelCol\` must be three different names.`);
    const [, item] = requireKinds(schema, [names.userCol, names.itemCol], ['number', 'text'], subject);
    const [{ byKey }] = await summarise(data, [{ name: 'counts', column: names.itemCol }]);
    return new NegativeSampler(KIND, { ...names, itemType: keyTypeOf(item.type), items: [...byKey.keys()].sort() });
  }

  static fromJSON(json: unknown): NegativeSampler {
    return new NegativeSampler(KIND, parseStored(KIND, samplerState, json));
  }

  static async load(path: string): Promise<NegativeSampler> {
    return new NegativeSampler(KIND, await readStored(KIND, samplerState, path));
  }

  /**
   * Returns the user, item and label columns: each pair of `data` with label 1, followed by its negatives with label 0.
   * Negatives are drawn uniformly, without replacement, from the items that the user is not paired with. There are
   * fewer if too few items remain.
   */
  async transform(data: XShards, options?: SamplingOptions): Promise<XShards> {
    const { exclude, ...sampling } = checkOptions('NegativeSampler.transform', samplingOptions, options);
    const { userCol, itemCol, labelCol, items } = this.state;
    const own = await this.#pairs(data, false);
    const pairs = exclude ? await own.union(await this.#pairs(exclude, true)) : own;
    const paired = keyTypeOf(typesOf(pairs.schema).get('item') as DataType);
    const itemType = widest(paired, this.state.itemType);
    const sampled = await applyStep(await pairs.partitionBy('user'), {
      name: 'sampleNegatives',
      state: { items, itemType, ...sampling },
    });
    const ordered = await (await sampled.sortValues('position')).drop('position');
    return ordered.rename({ user: userCol, item: itemCol, label: labelCol });
  }

  async #pairs(data: XShards, known: boolean): Promise<XShards> {
    const { userCol, itemCol } = this.state;
    const subject = `NegativeSampler.transform${known ? ', exclude' : ''}`;
    requireKinds(schemaOf(data, subject), [userCol, itemCol], ['number', 'text'], subject);
    return applyStep(data, { name: 'numberPairs', state: { userCol, itemCol, known } });
  }
}

/** A type that can hold the values of both types. */
function widest(left: KeyType, right: KeyType): KeyType {
  if (left === right) return left;
  if (left === 'Utf8' || right === 'Utf8') return 'Utf8';
  return left.startsWith('Float') || right.startsWith('Float') ? 'Float64' : 'Int64';
}
