import { type Formatted, withFormats } from './reading.ts';
import type { Bins, Feature, FeatureOf, TabularState } from './state.ts';

/** The slots of a removed column. They hold 0, so that the model's input keeps its width. */
export interface Blank {
  readonly kind: 'blank';
  readonly column: string;
  readonly width: number;
  /** The removed column's number of bins, if it was in the bins input. */
  readonly binCount?: number;
}

export type Binned = Formatted<FeatureOf<'number' | 'date'>> & { readonly bins: Bins };

/** Where each column goes: the numbers come first in the feature vector, then the one-hot slots. */
export interface FeatureLayout {
  readonly numeric: readonly (Formatted<FeatureOf<'number' | 'date' | 'list'>> | Blank)[];
  readonly oneHot: readonly Formatted<FeatureOf<'oneHot'>>[];
  /** The entries of `numeric` that are also in the bins input, which follows the feature vector. */
  readonly binned: readonly (Binned | Blank)[];
  /** One model input each, after the feature vector and the bins. */
  readonly embedded: readonly Formatted<FeatureOf<'embedding'>>[];
  /** One model input each, after the embedded columns. */
  readonly texts: readonly Formatted<FeatureOf<'text'>>[];
  readonly numericWidth: number;
  readonly width: number;
}

export function featureLayoutOf(state: TabularState): FeatureLayout {
  const features = withFormats(state, state.features);
  const numeric: FeatureLayout['numeric'][number][] = features.filter(
    (feature) => feature.kind === 'number' || feature.kind === 'date' || feature.kind === 'list',
  );
  for (const { at, ...blank } of state.blanks ?? []) {
    let [position, slot] = [0, 0];
    while (slot < at && position < numeric.length) slot += slotNamesOf(numeric[position++]).length;
    numeric.splice(position, 0, { kind: 'blank', ...blank });
  }
  const oneHot = features.filter((feature) => feature.kind === 'oneHot');
  const embedded = features.filter((feature) => feature.kind === 'embedding');
  const texts = features.filter((feature) => feature.kind === 'text');
  const binned = numeric.filter((part): part is Binned | Blank => binCountOf(part) !== undefined);
  const numericWidth = numeric.flatMap(slotNamesOf).length;
  const width = oneHot.reduce((total, { vocabulary }) => total + vocabulary.length + 1, numericWidth);
  return { numeric, oneHot, binned, embedded, texts, numericWidth, width };
}

/** Undefined if the column is not in the bins input. A single bin would only duplicate the column's value. */
export function binCountOf(part: Feature | Blank): number | undefined {
  if (part.kind === 'blank') return part.binCount;
  const edges = 'mean' in part ? part.bins?.edges : undefined;
  return edges && edges.length > 2 ? edges.length - 1 : undefined;
}

/** A name for each slot that a column takes in the feature vector. */
export function slotNamesOf(feature: Feature | Blank): string[] {
  const { column } = feature;
  switch (feature.kind) {
    case 'number':
    case 'date': {
      const cycles = feature.kind === 'date' ? feature.cycles : [];
      const waves = cycles.flatMap((cycle) => [`${column} (sin ${cycle})`, `${column} (cos ${cycle})`]);
      return [column, ...waves, ...(feature.indicator ? [`${column} (missing)`] : [])];
    }
    case 'list':
      return Array.from({ length: feature.width }, (_, index) => `${column}[${index}]`);
    case 'blank':
      return Array(feature.width).fill(`${column} (unused)`);
    case 'oneHot':
      return [`${column} (other)`, ...feature.vocabulary.map((key) => `${column}=${key}`)];
    case 'embedding':
    case 'text':
      return [];
  }
}

/** One input that the model must have. `name` and `shape` suit `tf.input`. */
export interface EncodedInput {
  /** "features", "bins", or the column that gives the ids. */
  readonly name: string;
  readonly shape: number[];
  readonly dtype: 'float32' | 'int32';
  /** For an input of ids, the `inputDim` of its embedding. A category has one id per row, and a text has several. */
  readonly vocabularySize?: number;
  /** For the bins input, the largest number of bins of any column, which bounds the positions. */
  readonly binCount?: number;
}

export function inputsOf({ width, binned, embedded, texts }: FeatureLayout): EncodedInput[] {
  const binCount = binned.reduce((most, part) => Math.max(most, binCountOf(part) ?? 0), 0);
  const ids = (name: string, length: number, vocabularySize: number): EncodedInput => ({
    name,
    shape: [length],
    dtype: 'int32',
    vocabularySize,
  });
  const inputs: EncodedInput[] = [
    { name: 'features', shape: [width], dtype: 'float32' },
    { name: 'bins', shape: [binned.length], dtype: 'float32', binCount },
    ...embedded.map(({ column, vocabulary }) => ids(column, 1, vocabulary.length + 1)),
    ...texts.map(({ column, length, vocabularySize }) => ids(column, length, vocabularySize)),
  ];
  return inputs.filter(({ shape }) => shape[0] > 0);
}
