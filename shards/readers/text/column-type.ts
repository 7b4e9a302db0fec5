/** Infers one column's type from its evidence. An ambiguous value is an error, never a guess. */
import type { ParseSpec } from './column.ts';
import type { Evidence } from './evidence.ts';
import { type ExpectedColumn, type Presumption, presumeDecimal, presumeOrder } from './expected.ts';
import { familyOf, QUANTITIES, TIMES } from './format.ts';
import {
  AMBIGUOUS_DATES,
  CLEAR_MARKERS,
  DATES,
  DAY_FIRST,
  MONTH_FIRST,
  NUMBERS,
  type Spelling,
  ValueForm,
} from './forms.ts';
import type { ColumnRules, TextRules } from './infer.ts';
import { type Example, type FileProblem, quoted } from './position.ts';
import { type ColumnType, DEFAULT_SPELLING } from './values.ts';

/** The decimal mark and date order that the whole file suggests, for a column whose own values do not show them. */
export interface FileContext extends Partial<Spelling> {
  readonly rules: TextRules;
  /** The columns that can show the file's conventions: all but those declared as text, and JSON's own numbers. */
  readonly peers: readonly ColumnInference[];
}

export function soleOrder(columns: readonly ColumnInference[]): Spelling['dateOrder'] | undefined {
  const dmy = columns.some((column) => column.has(ValueForm.dayFirst));
  return dmy === columns.some((column) => column.has(ValueForm.monthFirst)) ? undefined : dmy ? 'dmy' : 'mdy';
}

const KINDS = [
  { forms: NUMBERS, noun: 'a number' },
  { forms: DATES, noun: 'a date' },
  { forms: [ValueForm.boolean], noun: 'true or false' },
];
const VALUE_FORMS = Object.values(ValueForm).filter((form) => form <= ValueForm.word);
const FRACTIONS = NUMBERS.filter((form) => form >= ValueForm.real);
const NAMED_DATE = /(^|[^a-z])[dD]ate([^a-z]|$)|Date$|DATE/;
/** A spreadsheet's serial numbers for 1982 to 2064, in days since 1900. */
const SERIAL_DATE = /^[345]\d{4}$/;
const WHOLES = [ValueForm.int32, ValueForm.whole];
/** For each type that a model was trained on, the inferred types that are widened to it. */
const WIDER: Partial<Record<ColumnType, readonly ColumnType[]>> = {
  float32: ['int32', 'float64'],
  float64: ['int32'],
  timestamp: ['date'],
};
const TEXT: Partial<ParseSpec> = { type: 'string' };
const PASS_DECIMAL = "Give the decimal mark with `decimal: '.'` or `decimal: ','`";
const PASS_ORDER = "Give the order with `dateOrder: 'dmy'` or `dateOrder: 'mdy'`";

export class ColumnInference {
  readonly rules: ColumnRules;
  readonly evidence: Evidence;
  /** The decimal mark or date order that `choose` found evidence for, rather than took by default. */
  detected: Partial<Spelling> = {};
  readonly errors: FileProblem[] = [];
  readonly warnings: FileProblem[] = [];

  constructor(rules: ColumnRules, evidence: Evidence) {
    this.rules = rules;
    this.evidence = evidence;
  }

  get expected(): ExpectedColumn | undefined {
    return this.rules.expected;
  }

  /** Whether falling back to text is an error, because the user or the model needs another type. */
  get #mustNotBeText(): boolean {
    return this.rules.type !== undefined || this.expected?.required === true;
  }

  has(...forms: readonly ValueForm[]): boolean {
    return this.#count(forms) > 0;
  }

  only(forms: readonly ValueForm[]): boolean {
    return this.has(...forms) && this.#count(forms) === this.#count(VALUE_FORMS);
  }

  choose(context: FileContext): Partial<ParseSpec> {
    const { type, textual } = this.rules;
    if (type !== undefined) return this.#chosenByUser(type, context);
    const asExpected = this.expected && this.#asExpected(this.expected, context);
    if (asExpected) return asExpected;
    if (!this.has(...VALUE_FORMS)) {
      const isText = [...this.evidence.markers.keys()].some((marker) => !CLEAR_MARKERS.includes(marker));
      return textual || (isText && !this.rules.nullValues) ? TEXT : {};
    }
    if (this.only(context.rules.dateOrder ? TIMES : DATES)) return this.#dates(context);
    if (textual) {
      if (!this.only(NUMBERS)) return TEXT;
      return this.#asText(NUMBERS, "is a number in quotes. To read numbers, set the column's `dtype` to 'float64'");
    }
    if (this.only(NUMBERS)) return this.#numbers(context);
    return this.only([ValueForm.boolean]) ? { type: 'boolean' } : this.#text();
  }

  /** Returns undefined, to infer the type as usual, if the values do not fit a column that the model does not need. */
  #asExpected({ type, required }: ExpectedColumn, context: FileContext): Partial<ParseSpec> | undefined {
    if (!this.has(...VALUE_FORMS)) return { type };
    const isDate = familyOf(type) === 'date';
    const fitting = required ? (isDate ? TIMES : QUANTITIES) : isDate ? DATES : NUMBERS;
    if (!this.only(fitting)) {
      if (!required) return undefined;
      const noun = isDate ? 'a date' : type === 'boolean' ? 'true or false' : 'a number';
      const others = VALUE_FORMS.filter((form) => !fitting.includes(form));
      const advice = 'Correct it, or list it in `nullValues` if it marks a missing value';
      return this.#asText(others, `is not ${noun}, unlike the values that the model was trained on. ${advice}`);
    }
    // The encoder reads a mixture of booleans and numbers value by value.
    if (this.has(ValueForm.boolean)) return this.only([ValueForm.boolean]) ? { type: 'boolean' } : TEXT;
    const found = isDate ? this.#dates(context) : this.#numbers(context);
    const isWidened = WIDER[type]?.includes(found.type as ColumnType) || (type === 'int64' && this.only(WHOLES));
    return isWidened ? { ...found, type } : found;
  }

  #chosenByUser(type: ColumnType, context: FileContext): Partial<ParseSpec> {
    const { firstInvalid } = this.evidence;
    const advice = "Correct it, change the column's `dtype`, or list it in `nullValues` if it marks a missing value";
    if (firstInvalid) this.errors.push(this.#problemAt(firstInvalid, `is not ${type}. ${advice}`));
    if (type === 'string' || type === 'boolean') return {};
    return { ...(type === 'date' || type === 'timestamp' ? this.#dates(context) : this.#numbers(context)), type };
  }

  #numbers({ rules, peers, decimal: fileDefault }: FileContext): Partial<ParseSpec> {
    const { numeric } = this.rules;
    const separator = numeric ? ',' : rules.separator;
    const given =
      (numeric === 'all' ? '.' : rules.decimal) ??
      this.#presumed(
        presumeDecimal(this, peers, separator, numeric ? undefined : rules.trainedSeparator),
        `could be a fraction or have a thousands separator, and other numbers in the file do not use the decimal mark that the model expects. ${PASS_DECIMAL}`,
      );
    const own = this.has(ValueForm.point)
      ? '.'
      : this.has(ValueForm.comma) && (fileDefault !== '.' || rules.separator !== ',')
        ? ','
        : undefined;
    const decimal = given ?? own ?? fileDefault ?? '.';
    const conflicting = decimal === '.' ? [ValueForm.comma, ValueForm.dottedGroups] : [ValueForm.point];
    const mismatch = `is not a number if the decimal mark is "${decimal}". Correct it, or set \`decimal\``;
    if (this.has(...conflicting)) return this.#asText(conflicting, mismatch);
    const hasFractions = this.has(...FRACTIONS);
    if (this.has(ValueForm.huge) && !hasFractions && !this.#mustNotBeText) return TEXT;
    if (this.has(ValueForm.lossy) && hasFractions && !this.#mustNotBeText) {
      return this.#asText(
        [ValueForm.lossy],
        "would lose digits as a float, and the column has fractions. To accept that, set its `dtype` to 'float64'",
      );
    }
    // In a comma-separated file, "1,2" in another column may be a list: too weak a reason to read 1.234 as 1234.
    const isWeakHint = rules.separator === ',' && fileDefault === ',' && this.has(ValueForm.pointOrGroup);
    const isPointAmbiguous = rules.separator === ';' || isWeakHint || this.expected?.decimal === ',';
    const ambiguous = isPointAmbiguous ? [ValueForm.commaOrGroup, ValueForm.pointOrGroup] : [ValueForm.commaOrGroup];
    if ((given ?? own ?? (isWeakHint ? undefined : fileDefault)) === undefined && this.has(...ambiguous)) {
      this.#error(ambiguous, `could be a fraction or have a thousands separator. ${PASS_DECIMAL}`);
    }
    const mayBeDate = !this.rules.type && !this.expected && NAMED_DATE.test(this.rules.name);
    if (mayBeDate && this.only([ValueForm.int32]) && SERIAL_DATE.test(this.#example([ValueForm.int32]).text)) {
      const advice = "Save the column as dates, or set its `dtype` to 'int32' to keep the numbers";
      this.#warn([ValueForm.int32], `may be a date that a spreadsheet saved as a count of days. ${advice}`);
    }
    if ((given ?? own ?? fileDefault) || rules.separator === ',' || this.has(ValueForm.pointOrGroup))
      this.detected = { decimal };
    const isLong = this.has(ValueForm.int64) && !hasFractions && !this.has(ValueForm.huge, ValueForm.code);
    const type = isLong ? 'int64' : this.only([ValueForm.int32]) ? 'int32' : 'float64';
    return { type, decimal };
  }

  #dates({ rules, peers, dateOrder: fileDefault }: FileContext): Partial<ParseSpec> {
    const given =
      rules.dateOrder ??
      this.#presumed(
        presumeOrder(this, peers),
        `could have the day or the month first, and other dates in the file are not in the order that the model expects. ${PASS_ORDER}`,
      );
    const order =
      given ?? soleOrder([this]) ?? (this.has(ValueForm.dottedDate) && !this.expected ? 'dmy' : fileDefault);
    if (order) this.detected = { dateOrder: order };
    const conflicting = order === 'mdy' ? DAY_FIRST : order === 'dmy' ? MONTH_FIRST : [ValueForm.monthFirst];
    if (this.has(...conflicting)) {
      const message = `has the ${order === 'mdy' ? 'day' : 'month'} first, which conflicts with other dates or with \`dateOrder\``;
      this.#error(conflicting, `${message}. Correct it, or set the column's \`dtype\` to 'string'`);
    } else if (order === undefined && this.has(...AMBIGUOUS_DATES)) {
      this.#error(AMBIGUOUS_DATES, `could have the day or the month first. ${PASS_ORDER}`);
    }
    if (this.has(ValueForm.localTime) && this.has(ValueForm.zonedTime) && !this.#mustNotBeText) {
      return this.#asText(
        [ValueForm.localTime],
        "has no time zone, unlike other values. To read it as UTC, set the column's `dtype` to 'timestamp'",
      );
    }
    return {
      type: this.has(ValueForm.localTime, ValueForm.zonedTime) ? 'timestamp' : 'date',
      dateOrder: order ?? DEFAULT_SPELLING.dateOrder,
      digits: this.has(ValueForm.nanoseconds) ? 6 : this.has(ValueForm.microseconds) ? 3 : 0,
      zoned: this.has(ValueForm.zonedTime),
    };
  }

  #presumed<Choice>(presumption: Presumption<Choice> | undefined, message: string): Choice | undefined {
    if (presumption?.isContradicted) this.#error([presumption.form], message);
    return presumption?.choice;
  }

  /** Text loses nothing, but gets a warning if the column was probably meant to have another type. */
  #text(): Partial<ParseSpec> {
    if (this.has(ValueForm.code) && !this.has(...FRACTIONS)) return TEXT;
    if (this.only(TIMES)) {
      return this.#asText(
        [ValueForm.shortYear],
        `may be a date with a two-digit year. If so, pass \`dateOrder: 'dmy'\` or \`dateOrder: 'mdy'\``,
      );
    }
    if (this.only([...NUMBERS, ValueForm.decorated])) {
      return this.#asText(
        [ValueForm.decorated],
        'has a unit or symbol, so it is not a plain number. To get numbers, convert the column with `withColumn`',
      );
    }
    const kind = KINDS.find(({ forms }) => 2 * this.#count(forms) > this.#count(VALUE_FORMS));
    if (kind === undefined) return TEXT;
    const others = VALUE_FORMS.filter((form) => !(kind.forms as readonly ValueForm[]).includes(form));
    const advice = 'If it marks a missing value, list it in `nullValues`';
    return this.#asText(others, `is not ${kind.noun}, unlike most of the column. ${advice}`);
  }

  #asText(forms: readonly ValueForm[], message: string): Partial<ParseSpec> {
    const outcome = "The column is read as text; set its `dtype` to 'string' to silence this warning";
    if (this.#mustNotBeText) this.#error(forms, message);
    else this.#warn(forms, `${message}. ${outcome}`);
    return TEXT;
  }

  #count(forms: readonly ValueForm[]): number {
    return forms.reduce<number>((sum, form) => sum + this.evidence.counts[form], 0);
  }

  #example(forms: readonly ValueForm[]): Example {
    return forms.map((form) => this.evidence.examples[form]).find((example) => example) as Example;
  }

  #error(forms: readonly ValueForm[], message: string): void {
    this.errors.push(this.#problemAt(this.#example(forms), message));
  }

  #warn(forms: readonly ValueForm[], message: string): void {
    this.warnings.push(this.#problemAt(this.#example(forms), message));
  }

  #problemAt({ text, position }: Example, message: string): FileProblem {
    return { position, message: `${quoted(text)} in column "${this.rules.name}" ${message}.` };
  }
}
