import type { DataType } from 'apache-arrow';
import { requireColumns } from '../../core/columns.ts';
import type { XShards } from '../../xshards.ts';
import { type KeyType, valueOfKey } from '../columns/key-values.ts';
import { keyTypeOf, kindOf } from '../columns/kind.ts';
import { requireKinds } from '../columns/require.ts';
import { summarise } from '../distributed.ts';
import { quote, throwFaults } from '../faults.ts';
import { type Counts, distinctOf } from '../statistics/counts.ts';
import { deviationOf, type Moments, meanOf } from '../statistics/moments.ts';
import { missingLabels } from './encode.ts';
import { inferParsedKinds, type Profile } from './fit-profiles.ts';
import type { ClassLabel, Label } from './state.ts';

/** An integer label with at most this many distinct values is inferred to be classes. */
const MAX_INFERRED_CLASSES = 20;
export const MAX_CLASSES = 100_000;

export async function fitLabel(data: XShards, column: string, task: Label['task'] | undefined): Promise<Label> {
  const subject = `TabularEncoder.fit, labelCol${task ? ` for ${task}` : ''}`;
  const [{ type }] = requireColumns(data.schema, [column], subject);
  // Numbers stored as text may be codes, so they are classes unless the task is regression.
  const takesText = task !== 'regression' || (kindOf(type) === 'text' && (await parsesAsNumbers(data, column, type)));
  requireKinds(data.schema, [column], takesText ? ['text', 'number', 'boolean'] : ['number', 'boolean'], subject);
  const isQuantity = task === 'regression' || (task === undefined && kindOf(type) === 'number');
  const [moments] = await summarise(data, isQuantity ? [{ name: 'moments', column }] : []);
  const mayBeClasses = !isQuantity || (task === undefined && moments.allWhole);
  const [sample] = await summarise(data, mayBeClasses ? [{ name: 'sampledCounts', column }] : []);
  const { missing } = sample ?? moments;
  if (missing > 0) throwFaults([{ ...missingLabels(column), count: missing }]);
  if (isQuantity && !(mayBeClasses && looksLikeClasses(sample, moments))) {
    return { task: 'regression', column, mean: meanOf(moments), deviation: deviationOf(moments) };
  }

  if (distinctOf(sample) > MAX_CLASSES) {
    throw new RangeError(
      `Label column "${column}" has about ${Math.round(distinctOf(sample))} distinct values, past the limit of ${MAX_CLASSES} classes. ` +
        `Check that \`labelCol\` names the right column; a quantity needs numbers and \`task: 'regression'\`.`,
    );
  }
  const [{ byKey }] = sample.hashesBelow === undefined ? [sample] : await summarise(data, [{ name: 'counts', column }]);
  const sorted = sortedClasses([...byKey], keyTypeOf(type));
  if (byKey.size < 2) {
    throw new RangeError(
      `Label column "${column}" has only the value ${quote(sorted.classes[0])}. A classifier needs rows of at least two classes.`,
    );
  }
  return { task: 'classification', column, type: keyTypeOf(type), ...sorted };
}

/** Sorts pairs of a class and its row count by the class's value, which is the order of a model's outputs. */
export function sortedClasses(
  counted: readonly (readonly [key: string, count: number])[],
  type: KeyType,
): Pick<ClassLabel, 'classes' | 'counts'> {
  const sorted = counted.toSorted(([left], [right]) => (valueOfKey(left, type) < valueOfKey(right, type) ? -1 : 1));
  return { classes: sorted.map(([key]) => key), counts: sorted.map(([, count]) => count) };
}

async function parsesAsNumbers(data: XShards, column: string, type: DataType): Promise<boolean> {
  const [counts] = await summarise(data, [{ name: 'sampledCounts', column }]);
  const profile: Profile = { column, type, kind: 'text', counts };
  await inferParsedKinds(data, [profile]);
  return profile.kind === 'number';
}

function looksLikeClasses(counts: Counts, { count }: Moments): boolean {
  const distinct = distinctOf(counts);
  return distinct <= 2 || (distinct <= MAX_INFERRED_CLASSES && distinct * 2 <= count);
}
