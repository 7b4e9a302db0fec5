/**
 * Reading a file as a model's training data was read. A value that can be read by itself gets the same reading beside
 * any other rows: they can stop the read, but not change it.
 */
import type { ColumnSurvey } from './column-type.ts';
import { type ColumnFormat, presumedDecimal, presumedOrder } from './format.ts';
import { AMBIGUOUS_DATES, DAY_FIRST, MONTH_FIRST, type Spelling, ValueForm } from './forms.ts';

export interface ExpectedColumn extends ColumnFormat {
  /** Whether the model needs a number or date here, so that any other value stops the read. */
  readonly required: boolean;
}

/** What the option `like` stands for. */
export interface Expectations {
  readonly columns: ReadonlyMap<string, ExpectedColumn>;
  /** The model's columns that hold lists. */
  readonly lists: readonly string[];
  /** Markers for every column, in place of each one's own. */
  readonly nullValues?: readonly string[];
  /** That of the training file, if it was CSV. */
  readonly separator?: string;
  /** For a file without a header: the names of its fields, in one list for each width that it may have. */
  readonly names: readonly (readonly string[])[];
}

/** How a column's ambiguous values are read by themselves, and what in the file speaks against that. */
export interface Presumption<Choice> {
  readonly choice: Choice;
  readonly shape: ValueForm;
  readonly isContradicted: boolean;
}

const SHOWING: Record<Spelling[keyof Spelling], readonly ValueForm[]> = {
  '.': [ValueForm.point],
  ',': [ValueForm.comma, ValueForm.dottedGroups],
  dmy: DAY_FIRST,
  mdy: MONTH_FIRST,
};
const OPPOSITE = { '.': ',', ',': '.', dmy: 'mdy', mdy: 'dmy' } as const;

export function presumeDecimal(
  column: ColumnSurvey,
  all: readonly ColumnSurvey[],
  separator: string | undefined,
  trainedSeparator: string | undefined,
): Presumption<Spelling['decimal']> | undefined {
  const trained = column.expected?.decimal;
  const isAlike = trained !== undefined && separator !== undefined && separator === trainedSeparator;
  return presume('decimal', column, all, [ValueForm.pointOrGroup, ValueForm.commaOrGroup], (shape) =>
    isAlike ? trained : presumedDecimal(shape, trained, separator),
  );
}

export function presumeOrder(
  column: ColumnSurvey,
  all: readonly ColumnSurvey[],
): Presumption<Spelling['dateOrder']> | undefined {
  return presume('dateOrder', column, all, AMBIGUOUS_DATES, (shape) =>
    presumedOrder(shape, column.expected?.dateOrder),
  );
}

function presume<Key extends keyof Spelling>(
  key: Key,
  column: ColumnSurvey,
  all: readonly ColumnSurvey[],
  ambiguous: readonly ValueForm[],
  choose: (shape: ValueForm) => Spelling[Key] | undefined,
): Presumption<Spelling[Key]> | undefined {
  const shape = column.expected && ambiguous.find((shape) => column.has(shape) && choose(shape));
  if (shape === undefined) return undefined;
  const choice = choose(shape) as Spelling[Key];
  const opposite: Spelling[keyof Spelling] = OPPOSITE[choice];
  // A column that was written the other way in training too says nothing about this one.
  const hasChanged = (other: ColumnSurvey): boolean =>
    other.expected !== undefined && other.expected[key] !== opposite && other.has(...SHOWING[opposite]);
  const isContradicted = column.has(...SHOWING[opposite]) || (!column.has(...SHOWING[choice]) && all.some(hasChanged));
  return { choice, shape, isContradicted };
}
