/** What a value looks like. The forms found in a whole column decide its type, however it is partitioned. */
const ValueForm = {
  int32: 0,
  /** A whole number that a double holds exactly. */
  whole: 1,
  int64: 2,
  /** A whole number beyond 64 bits. */
  huge: 3,
  /** Digits that would change if stored as a number: 007, +4915112345678. */
  code: 4,
  /** A number that reads alike under either decimal mark: 1e-7, NaN, Infinity. */
  real: 5,
  /** 1.5 or 1,234.5 */
  point: 6,
  /** 1,5 or 1.234,5 */
  comma: 7,
  /** 1.234 */
  pointOrGroup: 8,
  /** 1,234 */
  commaOrGroup: 9,
  /** 1.234.567, which may as well be a version or an address. */
  dottedGroups: 10,
  boolean: 11,
  /** An unambiguous date, such as 2024-01-31 or 1 Feb 2024. */
  date: 12,
  dayFirst: 13,
  monthFirst: 14,
  eitherOrder: 15,
  /** 01.02.2024, which has its day first unless something says otherwise. */
  dottedDate: 16,
  shortYear: 17,
  /** A number with a unit, a currency or an accountant's sign. */
  decorated: 18,
  word: 19,
  // A date with a time has some of these as well.
  localTime: 20,
  zonedTime: 21,
  microseconds: 22,
  nanoseconds: 23,
  /** Accompanies a long whole number that a double would round. */
  lossy: 24,
  // One of these accompanies a two-digit year if only one order gives a valid date.
  shortDayFirst: 25,
  shortMonthFirst: 26,
} as const;

type ValueForm = (typeof ValueForm)[keyof typeof ValueForm];

export { ValueForm };

export const FORM_COUNT = Object.keys(ValueForm).length;
export const NUMBERS: readonly ValueForm[] = [
  ValueForm.int32,
  ValueForm.whole,
  ValueForm.int64,
  ValueForm.huge,
  ValueForm.real,
  ValueForm.point,
  ValueForm.comma,
  ValueForm.pointOrGroup,
  ValueForm.commaOrGroup,
  ValueForm.dottedGroups,
];
export const DATES: readonly ValueForm[] = [
  ValueForm.date,
  ValueForm.dayFirst,
  ValueForm.monthFirst,
  ValueForm.eitherOrder,
  ValueForm.dottedDate,
];

export const AMBIGUOUS_DATES: readonly ValueForm[] = [ValueForm.eitherOrder, ValueForm.shortYear, ValueForm.dottedDate];
export const DAY_FIRST: readonly ValueForm[] = [ValueForm.dayFirst, ValueForm.shortDayFirst];
export const MONTH_FIRST: readonly ValueForm[] = [ValueForm.monthFirst, ValueForm.shortMonthFirst];

/** The conventions that resolve ambiguous numbers and dates. */
export interface Spelling {
  readonly decimal: '.' | ',';
  readonly dateOrder: 'dmy' | 'mdy';
}

export interface ParsedValue {
  readonly form: ValueForm;
  /** The number, 0 or 1 for a boolean, or milliseconds since 1970. */
  readonly number: number;
  /** The exact value of a whole number beyond a double. */
  readonly exact?: bigint;
  /** Past the millisecond. */
  readonly nanoseconds?: number;
  readonly details?: readonly ValueForm[];
}

/** These rarely mean anything but a missing value, so one that is kept as text is worth a warning. */
export const CLEAR_MARKERS: readonly string[] = ['NA', 'N/A', 'n/a', '#N/A', '<NA>', 'NULL', 'null', '\\N', '?'];
export const DEFAULT_MARKERS: readonly string[] = [
  ...CLEAR_MARKERS,
  ...['na', 'n.a.', 'None', '-', '--', '.', '#DIV/0!', '#VALUE!', '#REF!', '#NUM!', '#NAME?', '#NULL!'],
];
