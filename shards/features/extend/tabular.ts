/** Adds new categories and classes to a `TabularEncoder`'s state. What is already fitted does not change. */

import type { XShards } from '../../xshards.ts';
import { typesOf } from '../columns/kind.ts';
import { quoteAll } from '../faults.ts';
import { vocabularyOf } from '../statistics/counts.ts';
import { requireCategoriesKept, requireFeatures, requireLabel } from '../tabular/compatible.ts';
import { MAX_CLASSES, sortedClasses } from '../tabular/fit-label.ts';
import { featureLayoutOf, slotNamesOf } from '../tabular/layout.ts';
import { labelOf, withFormats } from '../tabular/reading.ts';
import type { ClassLabel, FeatureOf, TabularState } from '../tabular/state.ts';
import type { Warn } from '../warnings.ts';
import { requireKeysOf, requireRoom, type Tally, tallyAgainst } from './new-values.ts';

export const [DEFAULT_CATEGORIES, MAX_ONE_HOT_SLOTS] = [1000, 100_000];

/** Infers the fit's `maxCategories`, which is not stored. A column with `rareShare` was truncated to that limit. */
function impliedLimit({ vocabulary, rareShare }: FeatureOf<'oneHot'>): number {
  if (rareShare !== undefined) return vocabulary.length;
  return vocabulary.length > DEFAULT_CATEGORIES ? MAX_ONE_HOT_SLOTS : DEFAULT_CATEGORIES;
}

function extendOneHot(feature: FeatureOf<'oneHot'>, { added }: Tally, limit: number, warn: Warn): FeatureOf<'oneHot'> {
  const { column, vocabulary, rareShare, ...rest } = feature;
  const values = vocabularyOf(added);
  const left = values.splice(Math.max(0, limit - vocabulary.length));
  const extended = { ...rest, column, vocabulary: vocabulary.concat(values) };
  if (left.length === 0) return values.length > 0 ? extended : feature;
  const message =
    `Column "${column}" is at its limit of ${extended.vocabulary.length} categories, so ${quoteAll(left)} ` +
    'will share the slot of missing values. Give extend a larger `maxCategories`.';
  warn({ kind: 'unseenValues', message });
  const rows = left.reduce((total, key) => total + (added.byKey.get(key) as number), 0);
  return { ...extended, rareShare: rows / (added.present + added.missing) };
}

/** Classes stay in ascending order, so a new one may come before old ones. */
function extendClasses(label: ClassLabel, { known, added }: Tally): ClassLabel {
  const { column, type } = label;
  requireKeysOf(type, column, [...added.byKey.keys()]);
  const counted = [
    ...label.classes.map((key, index) => [key, label.counts[index] + known[index]] as const),
    ...added.byKey,
  ];
  if (counted.length > MAX_CLASSES) {
    throw new RangeError(
      `Label column "${column}" would have ${counted.length} classes, past the limit of ${MAX_CLASSES}. Check that it holds the same label as before.`,
    );
  }
  return { ...label, ...sortedClasses(counted, type) };
}

/** Updates the width of a list feature, which grows when the `OneHotEncoder` that produces it is extended. */
export function withListWidth(state: TabularState, column: string, width: number): TabularState {
  const { numeric } = featureLayoutOf(state);
  const position = numeric.findIndex((part) => part.kind === 'list' && part.column === column);
  if (position < 0) return state;
  const start = numeric.slice(0, position).flatMap(slotNamesOf).length;
  const growth = width - slotNamesOf(numeric[position]).length;
  const features = state.features.map((feature) => (feature.column === column ? { ...feature, width } : feature));
  const blanks = state.blanks?.map((blank) => (blank.at > start ? { ...blank, at: blank.at + growth } : blank));
  return { ...state, features, ...(blanks && { blanks }) };
}

export async function extendTabular(
  state: TabularState,
  data: XShards,
  maxCategories: number | undefined,
  warn: Warn,
): Promise<TabularState> {
  requireFeatures(data.schema, state);
  await requireCategoriesKept(data.lineage, state);
  const categorical = withFormats(
    state,
    state.features.filter((feature) => 'vocabulary' in feature),
  );
  const columns = categorical.map(({ column }) => column);
  const tallies = await tallyAgainst(data, categorical);
  const features = state.features.map((feature) => {
    if (!('vocabulary' in feature)) return feature;
    const tally = tallies[columns.indexOf(feature.column)];
    if (feature.kind === 'oneHot') return extendOneHot(feature, tally, maxCategories ?? impliedLimit(feature), warn);
    const vocabulary = feature.vocabulary.concat(vocabularyOf(tally.added));
    requireRoom(feature.column, vocabulary);
    return { ...feature, vocabulary };
  });
  const { label } = state;
  if (label.task === 'regression' || !typesOf(data.schema).has(label.column)) return { ...state, features };
  requireLabel(data.schema, label);
  const [tally] = await tallyAgainst(data, [
    { column: label.column, vocabulary: label.classes, format: labelOf(state).format },
  ]);
  return { ...state, features, label: extendClasses(label, tally) };
}
