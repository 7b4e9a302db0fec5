/** The inputs, outputs and encoding function of each kind of pipeline step, given only its stored form. */

import type { KeyType } from '../columns/key-values.ts';
import { CATEGORY_KINDS, type ColumnKind, MEASURED_KINDS, SCALARS, TEXT_KINDS } from '../columns/kind-names.ts';
import type { ColumnSource, DerivedColumn } from '../columns/source.ts';
import type { ValueFaults } from '../faults.ts';
import type { ImageSource } from '../images/column.ts';
import type { ImageSteps } from '../images/steps.ts';
import {
  type ColumnVocabulary,
  type CrossState,
  encodeOneHot,
  hashCross,
  indexCategories,
  type TokenizerState,
  tokenize,
  type VocabularyState,
} from '../steps/categories.ts';
import { type Fill, impute, kindsFilledBy, type Rescaling, rescale } from '../steps/numbers.ts';

/** A column that is read, and the kinds of value that it may hold. */
export interface RequiredColumn {
  readonly column: string;
  readonly kinds: readonly ColumnKind[];
  /** The column's kind when the step was fitted, if known. */
  readonly fitted?: ColumnKind;
}

interface States {
  'shardfit.StringIndexer': VocabularyState;
  'shardfit.OneHotEncoder': VocabularyState;
  'shardfit.StandardScaler': { readonly columns: readonly Rescaling[] };
  'shardfit.MinMaxScaler': { readonly columns: readonly Rescaling[] };
  'shardfit.Imputer': { readonly columns: readonly Fill[] };
  'shardfit.HashedCross': CrossState;
  'shardfit.Tokenizer': TokenizerState;
  'shardfit.ImagePreprocessor': ImageSource & { readonly steps: ImageSteps };
}

/** A transformer as `toJSON` gives it. */
export type StoredStep<Format extends keyof States = keyof States> = {
  [Key in Format]: { readonly format: Key; readonly version: number } & States[Key];
}[Format];

interface Stage<State> {
  reads(state: State): RequiredColumn[];
  makes(state: State): string[];
  /** Drops the work that no `wanted` column depends on. Absent if the step cannot be run in part. */
  narrow?(state: State, wanted: ReadonlySet<string>): State;
  /** Absent for images, which a JSON record cannot hold. */
  encode?(source: ColumnSource, state: State, faults: ValueFaults): DerivedColumn[];
}

function eachColumn<Part extends { readonly column: string }>(
  needOf: (part: Part) => Omit<RequiredColumn, 'column'>,
  encode: (source: ColumnSource, parts: readonly Part[], faults: ValueFaults) => DerivedColumn[],
  madeBy = (part: Part): string[] => [part.column],
): Stage<{ readonly columns: readonly Part[] }> {
  return {
    reads: ({ columns }) => columns.map((part) => ({ column: part.column, ...needOf(part) })),
    makes: ({ columns }) => columns.flatMap((part) => madeBy(part)),
    narrow: (state, wanted) => ({
      ...state,
      columns: state.columns.filter((part) => madeBy(part).some((column) => wanted.has(column))),
    }),
    encode: (source, { columns }, faults) => encode(source, columns, faults),
  };
}

const kindOfKeys = (type: KeyType): ColumnKind => (type === 'Utf8' ? 'text' : type === 'Bool' ? 'boolean' : 'number');

const categoryNeed = ({ type }: ColumnVocabulary) => ({ kinds: CATEGORY_KINDS, fitted: kindOfKeys(type) });
const scaler = eachColumn(() => ({ kinds: MEASURED_KINDS, fitted: 'number' }), rescale);

const STAGES: { readonly [Format in keyof States]: Stage<States[Format]> } = {
  'shardfit.StringIndexer': eachColumn(categoryNeed, indexCategories),
  'shardfit.OneHotEncoder': eachColumn(categoryNeed, encodeOneHot),
  'shardfit.StandardScaler': scaler,
  'shardfit.MinMaxScaler': scaler,
  'shardfit.Imputer': eachColumn<Fill>(
    (fill) => ({ kinds: kindsFilledBy(fill), fitted: kindOfKeys(fill.type) }),
    impute,
    ({ column, indicatorCol }) => (indicatorCol === undefined ? [column] : [column, indicatorCol]),
  ),
  'shardfit.HashedCross': {
    reads: ({ columns }) => columns.map((column) => ({ column, kinds: SCALARS })),
    makes: ({ outputCol }) => [outputCol],
    encode: hashCross,
  },
  'shardfit.Tokenizer': {
    reads: ({ column }) => [{ column, kinds: TEXT_KINDS, fitted: 'text' }],
    makes: ({ outputCol }) => [outputCol],
    encode: tokenize,
  },
  'shardfit.ImagePreprocessor': {
    reads: ({ column }) => [{ column, kinds: ['image', 'list'] }],
    makes: ({ column }) => [column],
  },
};

export function stageOf({ format }: StoredStep): Stage<StoredStep> {
  if (!Object.hasOwn(STAGES, format)) throw unknownStep(format);
  return STAGES[format] as Stage<StoredStep>;
}

export function unknownStep(format: string): Error {
  return new RangeError(`The pipeline has a step of the format ${format}, which this release lacks. Upgrade shardfit.`);
}
