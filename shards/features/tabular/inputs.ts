import { binCountOf, type FeatureLayout } from './layout.ts';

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
