/**
 * Parses a file the way a model's training data was parsed. A value that parses on its own gives the same result beside
 * any other rows: they can fail the read, but never change the value.
 */
import type { ColumnInference } from './column-type.ts';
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
  /** The training file's separator, if it was CSV. */
  readonly separator?: string;
  /** For a file without a header: the names of its fields, in one list for each width that it may have. */
  readonly names: readonly (readonly string[])[];
}

/** How a column's ambiguous values would be parsed on their own, and whether other values contradict that. */
export interface Presumption<Choice> {
  readonly choice: Choice;
  readonly form: ValueForm;
  readonly isContradicted: boolean;
}

const FORMS_SHOWING: Record<Spelling[keyof Spelling], readonly ValueForm[]> = {
  '.': [ValueForm.point],
  ',': [ValueForm.comma, ValueForm.dottedGroups],
  dmy: DAY_FIRST,
  mdy: MONTH_FIRST,
};
const OPPOSITE = { '.': ',', ',': '.', dmy: 'mdy', mdy: 'dmy' } as const;

export function presumeDecimal(
  column: ColumnInference,
  all: readonly ColumnInference[],
  separator: string | undefined,
  trainedSeparator: string | undefined,
): Presumption<Spelling['decimal']> | undefined {
  const trained = column.expected?.decimal;
  const isAlike = trained !== undefined && separator !== undefined && separator === trainedSeparator;
  return presume('decimal', column, all, [ValueForm.pointOrGroup, ValueForm.commaOrGroup], (form) =>
    isAlike ? trained : presumedDecimal(form, trained, separator),
  );
}

export function presumeOrder(
  column: ColumnInference,
  all: readonly ColumnInference[],
): Presumption<Spelling['dateOrder']> | undefined {
  return presume('dateOrder', column, all, AMBIGUOUS_DATES, (form) => presumedOrder(form, column.expected?.dateOrder));
}

function presume<Key extends keyof Spelling>(
  key: Key,
  column: ColumnInference,
  all: readonly ColumnInference[],
  ambiguous: readonly ValueForm[],
  choose: (form: ValueForm) => Spelling[Key] | undefined,
): Presumption<Spelling[Key]> | undefined {
  const form = column.expected && ambiguous.find((form) => column.has(form) && choose(form));
  if (form === undefined) return undefined;
  const choice = choose(form) as Spelling[Key];
  const opposite: Spelling[keyof Spelling] = OPPOSITE[choice];
  // A column that already used the opposite convention in training says nothing about this one.
  const hasChanged = (other: ColumnInference): boolean =>
    other.expected !== undefined && other.expected[key] !== opposite && other.has(...FORMS_SHOWING[opposite]);
  const isContradicted =
    column.has(...FORMS_SHOWING[opposite]) || (!column.has(...FORMS_SHOWING[choice]) && all.some(hasChanged));
  return { choice, form, isContradicted };
}
