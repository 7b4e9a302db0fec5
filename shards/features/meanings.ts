/**
 * Names each value in a model's inputs and outputs, independently of the order of categories. A warm start uses the
 * names to match weights between two encodings.
 */
import type { Encoding } from './pipeline/encoding.ts';
import type { StoredStep } from './pipeline/stages.ts';
import { type Binned, type Blank, featureLayoutOf, slotNamesOf } from './tabular/layout.ts';
import type { FeatureOf, TabularState } from './tabular/state.ts';

/** One element of a model's input row. */
export interface Slot {
  /** Such as "age" or "colour=red". */
  readonly name: string;
  readonly column: string;
  /** The section of the feature vector that it is in, for an input that has sections. */
  readonly section?: string;
  /** If the slot holds ids, the name of each id. Slots that use the same ids share one array. */
  readonly ids?: readonly string[];
  /** The slot holds (value - mean) / deviation. */
  readonly scale?: { readonly mean: number; readonly deviation: number };
  /** Any other settings that the values depend on. Appending to these lists does not change the values' meaning. */
  readonly recipe?: readonly (readonly string[])[];
}

export interface Meanings {
  readonly inputs: readonly { readonly name: string; readonly slots: readonly Slot[] }[];
  /** For each output that scores classes, a name for each class. */
  readonly outputs: readonly (readonly string[] | undefined)[];
}

/** Facts about the model and the data that an `Encoding` does not record. */
export interface ModelContext {
  readonly inputCount: number;
  readonly outputCount: number;
  /** The widths of the list columns that are passed to the model unchanged. */
  readonly listWidths?: ReadonlyMap<string, number>;
}

type Columns = Map<string, readonly Slot[]>;

const slotIn = (columns: Columns, column: string): Slot => columns.get(column)?.[0] ?? { name: column, column };
const recipeOf = ({ ids, recipe = [] }: Slot): (readonly string[])[] => (ids ? [...recipe, ids] : [...recipe]);

/** If the column holds ids from an earlier step, its keys are those ids and take their names. */
function categoryNames({ column, ids }: Slot, vocabulary: readonly string[]): string[] {
  const [other, ...names] = slotNamesOf({ kind: 'oneHot', column, vocabulary: [...vocabulary] });
  return [other, ...(ids ? vocabulary.map((key) => (key === '0' ? `${column} (unlisted)` : ids[Number(key)])) : names)];
}

function scaled(slot: Slot, mean: number, deviation: number): Slot {
  const { name, column, scale = { mean: 0, deviation: 1 } } = slot;
  return {
    name,
    column,
    recipe: recipeOf(slot),
    scale: { mean: scale.mean + mean * scale.deviation, deviation: deviation * scale.deviation },
  };
}

const oneHot = (slot: Slot, vocabulary: readonly string[]): Slot[] =>
  categoryNames(slot, vocabulary).map((name) => ({ name, column: slot.column, recipe: slot.recipe }));
const indexed = (slot: Slot, vocabulary: readonly string[]): Slot => ({
  ...slot,
  ids: categoryNames(slot, vocabulary),
});
const list = (column: string, width: number): Slot[] =>
  slotNamesOf({ kind: 'list', column, width }).map((name) => ({ name, column }));

function valueSlot(source: Slot, { mean, deviation, bins }: FeatureOf<'number' | 'date'>): Slot {
  if (!bins) return scaled(source, mean, deviation);
  return { ...scaled(source, bins.median, bins.spread), recipe: [...recipeOf(source), ['softly clipped']] };
}

function positionSlot(part: Binned | Blank, columns: Columns): Slot {
  const { column } = part;
  if (part.kind === 'blank') return { name: `${column} (unused bin)`, column };
  return { name: `${column} (bin)`, column, recipe: [...recipeOf(slotIn(columns, column)), [String(part.bins.edges)]] };
}

function madeBy(step: StoredStep, columns: Columns): (readonly Slot[])[] {
  switch (step.format) {
    case 'shardfit.StringIndexer':
      return step.columns.map(({ column, vocabulary }) => [indexed(slotIn(columns, column), vocabulary)]);
    case 'shardfit.OneHotEncoder':
      return step.columns.map(({ column, vocabulary }) => oneHot(slotIn(columns, column), vocabulary));
    case 'shardfit.StandardScaler':
    case 'shardfit.MinMaxScaler':
      return step.columns.map(({ column, origin, unit, newOrigin, newUnit }) => [
        scaled(slotIn(columns, column), origin - (newOrigin * unit) / newUnit, unit / newUnit),
      ]);
    case 'shardfit.Imputer':
      return step.columns.flatMap(({ column, indicatorCol }) =>
        [column, indicatorCol ?? []].flat().map((each) => [slotIn(columns, each)]),
      );
    case 'shardfit.HashedCross': {
      const { outputCol: column, buckets } = step;
      const recipe = [
        [JSON.stringify([step.columns, buckets])],
        ...step.columns.flatMap((each) => recipeOf(slotIn(columns, each))),
      ];
      return [[{ name: column, column, recipe }]];
    }
    case 'shardfit.Tokenizer': {
      const { outputCol: column, vocabulary, length, pad, truncate } = step;
      const ids = [`${column} (padding)`, ...categoryNames({ name: column, column }, vocabulary)];
      return [list(column, length).map((slot) => ({ ...slot, ids, recipe: [[pad, truncate]] }))];
    }
    case 'shardfit.ImagePreprocessor':
      return [[slotIn(columns, step.column)]];
  }
}

function tabularMeanings(state: TabularState, columns: Columns): Meanings {
  const slotsOf = (part: Parameters<typeof slotNamesOf>[0]): readonly Slot[] => {
    const { column } = part;
    const source = slotIn(columns, column);
    if (part.kind === 'oneHot') return oneHot(source, part.vocabulary);
    if (part.kind === 'embedding') return [indexed(source, part.vocabulary)];
    if (part.kind === 'text') {
      return list(column, part.length).map((slot) => ({ ...slot, recipe: [[`hashed below ${part.vocabularySize}`]] }));
    }
    if (part.kind === 'list' && columns.get(column)?.length === part.width) return columns.get(column) as Slot[];
    return slotNamesOf(part).map((name, index) =>
      index === 0 && 'mean' in part ? valueSlot(source, part) : { name, column },
    );
  };
  const layout = featureLayoutOf(state);
  const vector = (['numeric', 'oneHot'] as const).flatMap((section) =>
    layout[section].flatMap(slotsOf).map((slot) => ({ ...slot, section })),
  );
  const positions = layout.binned.map((part) => positionSlot(part, columns));
  const ids = [...layout.embedded, ...layout.texts].map((part) => ({ name: part.column, slots: slotsOf(part) }));
  const { label } = state;
  // The name omits the label column, which may be called something else in another table.
  const nameOf = (key: string): string => slotIn(columns, label.column).ids?.[Number(key)] ?? `class ${key}`;
  return {
    inputs: [{ name: 'features', slots: vector }, { name: 'bins', slots: positions }, ...ids].filter(
      ({ slots }) => slots.length > 0,
    ),
    outputs: [label.task === 'classification' ? label.classes.map(nameOf) : undefined],
  };
}

/** Groups the column names by tensor, for a model with `count` inputs or outputs. */
export function columnsByTensor(named: Encoding['featureCols'] = [], count: number): string[][] {
  return count === 1 ? [named.flat()] : named.map((entry) => [entry].flat());
}

export function meaningsOf(
  { steps, tabular, featureCols, labelCols }: Encoding,
  { inputCount, outputCount, listWidths }: ModelContext,
): Meanings {
  const columns: Columns = new Map([...(listWidths ?? [])].map(([column, width]) => [column, list(column, width)]));
  for (const step of steps) for (const slots of madeBy(step, columns)) columns.set(slots[0].column, slots);
  if (tabular) return tabularMeanings(tabular, columns);
  const slotsOf = (names: readonly string[]): Slot[] =>
    names.flatMap((column) => columns.get(column) ?? slotIn(columns, column));
  return {
    inputs: columnsByTensor(featureCols, inputCount).map((names, index) => ({
      name: String(index + 1),
      slots: slotsOf(names),
    })),
    outputs: columnsByTensor(labelCols, outputCount)
      .map(slotsOf)
      .map((slots) => slots[0]?.ids ?? (slots.length > 1 ? slots.map(({ name }) => name) : undefined)),
  };
}
