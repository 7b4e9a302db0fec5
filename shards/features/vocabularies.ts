import { z } from 'zod';
import { checkOptions } from '../../src/options/check.ts';
import { unknownColumn } from '../core/columns.ts';
import type { XShards } from '../xshards.ts';
import { KEY_TYPES } from './columns/key-values.ts';
import { keyTypeOf } from './columns/kind.ts';
import { CATEGORY_KINDS } from './columns/kind-names.ts';
import { columnListSchema, requireKinds, schemaToFit } from './columns/require.ts';
import { summariseEach } from './distributed.ts';
import { vocabularyOf } from './statistics/counts.ts';
import type { ColumnVocabulary, VocabularyState } from './steps/categories.ts';

export interface VocabularyOptions {
  readonly cols: readonly string[];
  /** Values that occur less often count as unseen. Default 1. */
  readonly minCount?: number;
  /** Keeps only this many of the most frequent values of each column. */
  readonly maxSize?: number;
}

export const vocabularyLimits = { minCount: z.int().min(1).optional(), maxSize: z.int().min(1).optional() };
const fitOptions = z.strictObject({ cols: columnListSchema, ...vocabularyLimits });

export const vocabularyState = z.object({
  columns: z.array(z.object({ column: z.string(), type: z.enum(KEY_TYPES), vocabulary: z.array(z.string()) })),
});

export async function fitVocabularies(
  data: XShards,
  options: VocabularyOptions,
  subject: string,
): Promise<VocabularyState> {
  const schema = schemaToFit(data, subject);
  const { cols, ...limits } = checkOptions(subject, fitOptions, options);
  const fields = requireKinds(schema, cols, CATEGORY_KINDS, subject);
  const counts = await summariseEach(data, 'counts', cols);
  const columns = fields.map(({ name: column, type }, index) => ({
    column,
    type: keyTypeOf(type),
    vocabulary: vocabularyOf(counts[index], limits),
  }));
  return { columns };
}

export function vocabularyFor({ columns }: VocabularyState, name: string, subject: string): ColumnVocabulary {
  const found = columns.find(({ column }) => column === name);
  if (found) return found;
  const known = columns.map(({ column }) => column);
  throw unknownColumn(name, known, subject);
}
