/** Chooses one column's type from its evidence. What can be read in two ways is refused, never guessed. */
import type { ColumnReading } from './column.ts';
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
import { type Example, type FileFault, quoted } from './place.ts';
import type { ColumnRules, TextRules } from './rules.ts';
import { type ColumnType, USUAL_SPELLING } from './values.ts';

/** What the file as a whole suggests, for a column that does not tell by itself. */
export interface FileContext extends Partial<Spelling> {
  readonly rules: TextRules;
  /** The columns whose spelling is the choice of whoever saved the file. */
  readonly witnesses: readonly ColumnSurvey[];
}

export function soleOrder(columns: readonly ColumnSurvey[]): Spelling['dateOrder'] | undefined {
  const dmy = columns.some((column) => column.has(ValueForm.dayFirst));
  return dmy === columns.some((column) => column.has(ValueForm.monthFirst)) ? undefined : dmy ? 'dmy' : 'mdy';
}

const KINDS = [
  { shapes: NUMBERS, noun: 'numbers' },
  { shapes: DATES, noun: 'dates' },
  { shapes: [ValueForm.boolean], noun: 'true and false' },
];
const VALUE_SHAPES = Object.values(ValueForm).filter((shape) => shape <= ValueForm.word);
const FRACTIONS = NUMBERS.filter((shape) => shape >= ValueForm.real);
const NAMED_DATE = /(^|[^a-z])[dD]ate([^a-z]|$)|Date$|DATE/;
/** 1982 to 2064, counted from 1900. */
const SERIAL_DATE = /^[345]\d{4}$/;
const WHOLES = [ValueForm.int32, ValueForm.whole];
/** For a type that a model was trained on, the types that a file's column is widened from. */
const WIDER: Partial<Record<ColumnType, readonly ColumnType[]>> = {
  float32: ['int32', 'float64'],
  float64: ['int32'],
  timestamp: ['date'],
};
const TEXT: Partial<ColumnReading> = { type: 'string' };
const PASS_DECIMAL = "Give the decimal mark with `decimal: '.'` or `decimal: ','`";
const PASS_ORDER = "Give the order with `dateOrder: 'dmy'` or `dateOrder: 'mdy'`";

export class ColumnSurvey {
  readonly rules: ColumnRules;
  readonly evidence: Evidence;
  /** The decimal mark or date order that `choose` had a reason for. */
  settled: Partial<Spelling> = {};
  readonly errors: FileFault[] = [];
  readonly warnings: FileFault[] = [];

  constructor(rules: ColumnRules, evidence: Evidence) {
    this.rules = rules;
    this.evidence = evidence;
  }

  get expected(): ExpectedColumn | undefined {
    return this.rules.expected;
  }

  /** Whether text would not do for this column. */
  get #isBound(): boolean {
    return this.rules.type !== undefined || this.expected?.required === true;
  }

  has(...shapes: readonly ValueForm[]): boolean {
    return this.#count(shapes) > 0;
  }

  only(shapes: readonly ValueForm[]): boolean {
    return this.has(...shapes) && this.#count(shapes) === this.#count(VALUE_SHAPES);
  }

  choose(context: FileContext): Partial<ColumnReading> {
    const { type, textual } = this.rules;
    if (type !== undefined) return this.#chosenByUser(type, context);
    const asExpected = this.expected && this.#asExpected(this.expected, context);
    if (asExpected) return asExpected;
    if (!this.has(...VALUE_SHAPES)) {
      const isText = [...this.evidence.markers.keys()].some((marker) => !CLEAR_MARKERS.includes(marker));
      return textual || (isText && !this.rules.nullValues) ? TEXT : {};
    }
    if (this.only(context.rules.dateOrder ? TIMES : DATES)) return this.#dates(context);
    if (textual) {
      if (!this.only(NUMBERS)) return TEXT;
      return this.#asText(NUMBERS, "is a number in quotes. To read numbers, set its `dtype` to 'float64'");
    }
    if (this.only(NUMBERS)) return this.#numbers(context);
    return this.only([ValueForm.boolean]) ? { type: 'boolean' } : this.#text();
  }

  /** Undefined for values of another kind that the model can do without, which are typed as usual. */
  #asExpected({ type, required }: ExpectedColumn, context: FileContext): Partial<ColumnReading> | undefined {
    if (!this.has(...VALUE_SHAPES)) return { type };
    const isDate = familyOf(type) === 'date';
    const fitting = required ? (isDate ? TIMES : QUANTITIES) : isDate ? DATES : NUMBERS;
    if (!this.only(fitting)) {
      if (!required) return undefined;
      const noun = isDate ? 'a date' : type === 'boolean' ? 'true or false' : 'a number';
      const others = VALUE_SHAPES.filter((shape) => !fitting.includes(shape));
      const advice = 'Correct it or, if it marks a missing value, list it in `nullValues`';
      return this.#asText(others, `is not ${noun}, which the model was trained on. ${advice}`);
    }
    // The encoder reads a mixture of booleans and numbers value by value.
    if (this.has(ValueForm.boolean)) return this.only([ValueForm.boolean]) ? { type: 'boolean' } : TEXT;
    const found = isDate ? this.#dates(context) : this.#numbers(context);
    const isWidened = WIDER[type]?.includes(found.type as ColumnType) || (type === 'int64' && this.only(WHOLES));
    return isWidened ? { ...found, type } : found;
  }

  #chosenByUser(type: ColumnType, context: FileContext): Partial<ColumnReading> {
    const { misfit } = this.evidence;
    const advice = "Correct it, change the column's `dtype`, or list the value in `nullValues` if it means missing";
    if (misfit) this.errors.push(this.#problem(misfit, `is not ${type}. ${advice}`));
    if (type === 'string' || type === 'boolean') return {};
    return { ...(type === 'date' || type === 'timestamp' ? this.#dates(context) : this.#numbers(context)), type };
  }

  #numbers({ rules, witnesses, decimal: usual }: FileContext): Partial<ColumnReading> {
    const { numeric } = this.rules;
    const separator = numeric ? ',' : rules.separator;
    const given =
      (numeric === 'all' ? '.' : rules.decimal) ??
      this.#presumed(
        presumeDecimal(this, witnesses, separator, numeric ? undefined : rules.trainedSeparator),
        `could be a fraction or have a thousands separator, and other numbers in the file do not use the decimal mark that the model expects. ${PASS_DECIMAL}`,
      );
    const own = this.has(ValueForm.point)
      ? '.'
      : this.has(ValueForm.comma) && (usual !== '.' || rules.separator !== ',')
        ? ','
        : undefined;
    const decimal = given ?? own ?? usual ?? '.';
    const foreign = decimal === '.' ? [ValueForm.comma, ValueForm.dottedGroups] : [ValueForm.point];
    if (this.has(...foreign))
      return this.#asText(foreign, `is not a number if the decimal mark is "${decimal}". See \`decimal\``);
    const hasFractions = this.has(...FRACTIONS);
    if (this.has(ValueForm.huge) && !hasFractions && !this.#isBound) return TEXT;
    if (this.has(ValueForm.lossy) && hasFractions && !this.#isBound) {
      return this.#asText(
        [ValueForm.lossy],
        "would lose digits among fractions. To allow that, set its `dtype` to 'float64'",
      );
    }
    // Between commas, "1,2" in another column may be a list, which is too little to make 1.234 a thousand times larger.
    const isHearsay = rules.separator === ',' && usual === ',' && this.has(ValueForm.pointOrGroup);
    const isOpen = rules.separator === ';' || isHearsay || this.expected?.decimal === ',';
    const open = isOpen ? [ValueForm.commaOrGroup, ValueForm.pointOrGroup] : [ValueForm.commaOrGroup];
    if ((given ?? own ?? (isHearsay ? undefined : usual)) === undefined && this.has(...open)) {
      this.#error(open, `could be a fraction or have a thousands separator. ${PASS_DECIMAL}`);
    }
    const isInferredInteger = !this.rules.type && !this.expected && this.only([ValueForm.int32]);
    if (
      isInferredInteger &&
      NAMED_DATE.test(this.rules.name) &&
      SERIAL_DATE.test(this.#example([ValueForm.int32]).text)
    ) {
      const advice = "Save the column as dates, or set its `dtype` to 'int32' to keep the numbers";
      this.#warn([ValueForm.int32], `may be a date that a spreadsheet saved as a count of days. ${advice}`);
    }
    if ((given ?? own ?? usual) || rules.separator === ',' || this.has(ValueForm.pointOrGroup))
      this.settled = { decimal };
    const isLong = this.has(ValueForm.int64) && !hasFractions && !this.has(ValueForm.huge, ValueForm.code);
    const type = isLong ? 'int64' : this.only([ValueForm.int32]) ? 'int32' : 'float64';
    return { type, decimal };
  }

  #dates({ rules, witnesses, dateOrder: usual }: FileContext): Partial<ColumnReading> {
    const given =
      rules.dateOrder ??
      this.#presumed(
        presumeOrder(this, witnesses),
        `could have the day or the month first, and other dates in the file are not in the order that the model expects. ${PASS_ORDER}`,
      );
    const order = given ?? soleOrder([this]) ?? (this.has(ValueForm.dottedDate) && !this.expected ? 'dmy' : usual);
    if (order) this.settled = { dateOrder: order };
    const against = order === 'mdy' ? DAY_FIRST : order === 'dmy' ? MONTH_FIRST : [ValueForm.monthFirst];
    if (this.has(...against)) {
      const problem = `has the ${order === 'mdy' ? 'day' : 'month'} first, which conflicts with other dates or with \`dateOrder\``;
      this.#error(against, `${problem}. Correct it, or set the column's \`dtype\` to 'string'`);
    } else if (order === undefined && this.has(...AMBIGUOUS_DATES)) {
      this.#error(AMBIGUOUS_DATES, `could have the day or the month first. ${PASS_ORDER}`);
    }
    if (this.has(ValueForm.localTime) && this.has(ValueForm.zonedTime) && !this.#isBound) {
      return this.#asText(
        [ValueForm.localTime],
        "has no time zone, unlike others. To take it as UTC, set its `dtype` to 'timestamp'",
      );
    }
    return {
      type: this.has(ValueForm.localTime, ValueForm.zonedTime) ? 'timestamp' : 'date',
      dateOrder: order ?? USUAL_SPELLING.dateOrder,
      digits: this.has(ValueForm.nanoseconds) ? 6 : this.has(ValueForm.microseconds) ? 3 : 0,
      zoned: this.has(ValueForm.zonedTime),
    };
  }

  #presumed<Choice>(presumption: Presumption<Choice> | undefined, message: string): Choice | undefined {
    if (presumption?.isContradicted) this.#error([presumption.shape], message);
    return presumption?.choice;
  }

  /** Text is never wrong, but says so when the column was probably meant as something else. */
  #text(): Partial<ColumnReading> {
    if (this.has(ValueForm.code) && !this.has(...FRACTIONS)) return TEXT;
    if (this.only(TIMES)) {
      return this.#asText([ValueForm.shortYear], `may be a date with a two-digit year. ${PASS_ORDER} to read dates`);
    }
    if (this.only([...NUMBERS, ValueForm.decorated])) {
      return this.#asText(
        [ValueForm.decorated],
        'has a unit or a sign that is not part of a number. Convert it with `withColumn`',
      );
    }
    const kind = KINDS.find(({ shapes }) => 2 * this.#count(shapes) > this.#count(VALUE_SHAPES));
    if (kind === undefined) return TEXT;
    const others = VALUE_SHAPES.filter((shape) => !(kind.shapes as readonly ValueForm[]).includes(shape));
    return this.#asText(others, `stands among ${kind.noun}. If it marks a missing value, list it in \`nullValues\``);
  }

  #asText(shapes: readonly ValueForm[], problem: string): Partial<ColumnReading> {
    if (this.#isBound) this.#error(shapes, problem);
    else
      this.#warn(
        shapes,
        `${problem}. The column is read as text; set its \`dtype\` to 'string' to silence this warning`,
      );
    return TEXT;
  }

  #count(shapes: readonly ValueForm[]): number {
    return shapes.reduce<number>((sum, shape) => sum + this.evidence.counts[shape], 0);
  }

  #example(shapes: readonly ValueForm[]): Example {
    return shapes.map((shape) => this.evidence.examples[shape]).find((example) => example) as Example;
  }

  #error(shapes: readonly ValueForm[], problem: string): void {
    this.errors.push(this.#problem(this.#example(shapes), problem));
  }

  #warn(shapes: readonly ValueForm[], problem: string): void {
    this.warnings.push(this.#problem(this.#example(shapes), problem));
  }

  #problem({ text, place }: Example, problem: string): FileFault {
    return { place, problem: `${quoted(text)} in column "${this.rules.name}" ${problem}.` };
  }
}
