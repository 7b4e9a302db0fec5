import type { Schema } from 'apache-arrow';
import { requireColumns } from '../../core/columns.ts';
import type { Lineage } from '../../core/lineage.ts';
import { nullCounts } from '../../operations/nulls.ts';
import { originOf } from '../../readers/origin.ts';
import { describeType, kindOf } from '../columns/kind.ts';
import { quote } from '../faults.ts';
import { ACCEPTED } from './accepted.ts';
import { categoriesIn } from './reading.ts';
import type { Label, TabularState } from './state.ts';

export function requireFeatures(schema: Schema, { features }: TabularState): void {
  requireFitted(schema, features, "The encoder's features");
}

export function requireLabel(schema: Schema, { column, task }: Label): void {
  requireFitted(schema, [{ column, kind: task }], "The encoder's label");
}

/**
 * Throws if a reader turned a fitted category, such as "None" or "?", into null. A reader infers null markers from the
 * column's other values, so it can decide differently for each file.
 */
export async function requireCategoriesKept(data: Lineage, { features, reading }: TabularState): Promise<void> {
  const origin = originOf(data);
  if (origin === undefined) return;
  const trained = new Map(reading?.file?.columns.map((format) => [format.column, format]));
  for (const feature of features) {
    const { column } = feature;
    const lost = origin.columns.get(column)?.markers.find((marker) => categoriesIn(feature)?.includes(marker));
    const { type = 'string', nullValues = [] } = trained.get(column) ?? {};
    // If the marker was null in the training file too, the category came from an operation after the read.
    if (lost === undefined || type !== 'string' || nullValues.includes(lost)) continue;
    // The program may have filled or dropped those rows since.
    if ((await nullCounts(data))[column] === 0) continue;
    throw new TypeError(
      `In column "${column}" the reader took ${quote(lost)} for a missing value, but the encoder was fitted on it as a category. ` +
        "Read the file with `like: estimator`, or set the column's `dtype` to 'string'.",
    );
  }
}

function requireFitted(
  schema: Schema,
  columns: readonly { column: string; kind: keyof typeof ACCEPTED }[],
  subject: string,
): void {
  const names = columns.map(({ column }) => column);
  for (const [index, { type }] of requireColumns(schema, names, subject).entries()) {
    const { column, kind } = columns[index];
    if (kindOf(type) === 'empty' || ACCEPTED[kind].kinds.includes(kindOf(type))) continue;
    throw new TypeError(
      `Column "${column}" holds ${describeType(type)}, but the encoder was fitted on ${ACCEPTED[kind].fitted}. Convert the column.`,
    );
  }
}
