/** Chooses each column's type from the evidence. What can be read in two ways is refused, never guessed. */
import type { Reading } from './column.ts';
import type { Evidence } from './evidence.ts';
import { type Example, type Fault, quoted } from './place.ts';
import { CLEAR_MARKERS, DATES, DEFAULT_MARKERS, NUMBERS, Shape, type Spelling } from './shapes.ts';
import { type ColumnType, USUAL_SPELLING } from './values.ts';

/** What the user and the format have said about a column. */
export interface ColumnRules {
  readonly name: string;
  readonly type?: ColumnType;
  /** Set when the format itself marks the values as text, as JSON does. Only dates are looked for then. */
  readonly textual?: boolean;
}

export interface Rules extends Partial<Spelling> {
  readonly columns: readonly ColumnRules[];
  readonly nullValues?: readonly string[];
  /** The separator of a CSV file hints at its decimal mark. */
  readonly separator?: string;
}

export interface Decision {
  readonly readings: Reading[];
  /** The read must stop, unless more rows settle them. */
  readonly errors: Fault[];
  readonly warnings: Fault[];
}

/** Readings that make no assumption, for gathering the first evidence. */
export function openReadings(rules: Rules): Reading[] {
  return rules.columns.map(({ name, type, textual }) => ({
    name,
    type: type ?? 'null',
    fixed: type !== undefined,
    decimal: rules.decimal ?? USUAL_SPELLING.decimal,
    dateOrder: rules.dateOrder ?? USUAL_SPELLING.dateOrder,
    digits: 0,
    zoned: false,
    markers: rules.nullValues ?? (type === 'string' || (textual && !type) ? [] : DEFAULT_MARKERS),
    nulls: rules.nullValues ?? [],
  }));
}

/** A column that `earlier` read as text stays text, because no evidence of other types was gathered for it. */
export function decide(rules: Rules, evidence: readonly Evidence[], earlier?: readonly Reading[]): Decision {
  const errors: Fault[] = [];
  const warnings: Fault[] = [];
  const columns = evidence.map((found, index) => new Column(rules.columns[index], found, errors, warnings));
  const numeric = columns.filter((column) => column.only(NUMBERS) || column.rules.type?.match(/int|float/));
  const temporal = columns.filter((column) => column.only(DATES) || column.rules.type?.match(/date|time/));
  // A comma between digits in a comma-separated file is as often a list, so it does not outvote a point.
  const points = numeric.some((column) => column.has(Shape.point));
  const commas = numeric.some((column) => column.has(Shape.comma)) && !(points && rules.separator === ',');
  const context: Context = {
    rules,
    decimal: points === commas ? undefined : points ? '.' : ',',
    dateOrder: soleOrder(temporal),
  };
  const readings = openReadings(rules).map((open, index): Reading => {
    const reading = { ...open, ...columns[index].choose(context) };
    return earlier?.[index].type === 'string' ? { ...open, type: 'string' } : reading;
  });
  if (rules.nullValues !== undefined) return { readings, errors, warnings };
  const proven = new Set(
    columns.flatMap(({ evidence }, index) =>
      /string|null/.test(readings[index].type) ? [] : [...evidence.markers.keys()],
    ),
  );
  return {
    readings: readings.map((reading, index) =>
      reading.type === 'string' ? { ...reading, nulls: columns[index].textNulls(proven) } : reading,
    ),
    errors,
    warnings,
  };
}

/** What the file as a whole suggests, for a column that does not tell by itself. */
interface Context extends Partial<Spelling> {
  readonly rules: Rules;
}

function soleOrder(columns: readonly Column[]): Spelling['dateOrder'] | undefined {
  const dmy = columns.some((column) => column.has(Shape.dayFirst));
  return dmy === columns.some((column) => column.has(Shape.monthFirst)) ? undefined : dmy ? 'dmy' : 'mdy';
}

const KINDS = [
  { shapes: NUMBERS, noun: 'numbers' },
  { shapes: DATES, noun: 'dates' },
  { shapes: [Shape.boolean], noun: 'true and false' },
];
const VALUE_SHAPES = Object.values(Shape).filter((shape) => shape <= Shape.word);
const FRACTIONS = NUMBERS.filter((shape) => shape >= Shape.real);
const NAMED_DATE = /(^|[^a-z])[dD]ate([^a-z]|$)|Date$|DATE/;
/** 1982 to 2064, counted from 1900. */
const SERIAL_DATE = /^[345]\d{4}$/;
const TEXT: Partial<Reading> = { type: 'string' };

class Column {
  readonly rules: ColumnRules;
  readonly evidence: Evidence;
  readonly #errors: Fault[];
  readonly #warnings: Fault[];

  constructor(rules: ColumnRules, evidence: Evidence, errors: Fault[], warnings: Fault[]) {
    this.rules = rules;
    this.evidence = evidence;
    this.#errors = errors;
    this.#warnings = warnings;
  }

  has(...shapes: readonly Shape[]): boolean {
    return this.#count(shapes) > 0;
  }

  only(shapes: readonly Shape[]): boolean {
    return this.has(...shapes) && this.#count(shapes) === this.#count(VALUE_SHAPES);
  }

  choose(context: Context): Partial<Reading> {
    const { type, textual } = this.rules;
    if (type !== undefined) return this.#chosenByUser(type, context);
    if (!this.has(...VALUE_SHAPES)) {
      const isText = [...this.evidence.markers.keys()].some((marker) => !CLEAR_MARKERS.includes(marker));
      return textual || (isText && !context.rules.nullValues) ? TEXT : {};
    }
    if (this.only(context.rules.dateOrder ? [...DATES, Shape.shortYear] : DATES)) return this.#dates(context);
    if (textual) {
      if (!this.only(NUMBERS)) return TEXT;
      return this.#asText(NUMBERS, "is a number in quotes. To read numbers, set its `dtype` to 'float64'");
    }
    if (this.only(NUMBERS)) return this.#numbers(context);
    return this.only([Shape.boolean]) ? { type: 'boolean' } : this.#text();
  }

  /** A marker is missing in text too, once a typed column has shown that the file uses it so. */
  textNulls(proven: ReadonlySet<string>): string[] {
    const { markers, prose, counts } = this.evidence;
    const isProven = (marker: string): boolean =>
      proven.has(marker) && (marker !== 'NA' || prose || counts[Shape.word] === 0);
    for (const [marker, example] of markers) {
      if (isProven(marker) || !CLEAR_MARKERS.includes(marker)) continue;
      const advice = `If it marks a missing value, pass nullValues: [${quoted(marker)}]; if not, nullValues: []`;
      this.#report(this.#warnings, example, `is kept as text. ${advice}`);
    }
    return [...markers.keys()].filter(isProven).sort();
  }

  #chosenByUser(type: ColumnType, context: Context): Partial<Reading> {
    const { misfit } = this.evidence;
    if (misfit)
      this.#report(this.#errors, misfit, `is not ${type}. Change its \`dtype\`, or list the value in \`nullValues\``);
    if (type === 'string' || type === 'boolean') return {};
    return { ...(type === 'date' || type === 'timestamp' ? this.#dates(context) : this.#numbers(context)), type };
  }

  #numbers({ rules, decimal: usual }: Context): Partial<Reading> {
    const own = this.has(Shape.point)
      ? '.'
      : this.has(Shape.comma) && (usual !== '.' || rules.separator !== ',')
        ? ','
        : undefined;
    const decimal = rules.decimal ?? own ?? usual ?? '.';
    const foreign = decimal === '.' ? [Shape.comma, Shape.dottedGroups] : [Shape.point];
    if (this.has(...foreign))
      return this.#asText(foreign, `is not a number if the decimal mark is "${decimal}". See \`decimal\``);
    const hasFractions = this.has(...FRACTIONS);
    if (this.has(Shape.huge) && !hasFractions && !this.rules.type) return TEXT;
    if (this.has(Shape.lossy) && hasFractions && !this.rules.type) {
      return this.#asText(
        [Shape.lossy],
        "would lose digits among fractions. To allow that, set its `dtype` to 'float64'",
      );
    }
    // Between commas, "1,2" in another column may be a list, which is too little to make 1.234 a thousand times larger.
    const isHearsay = rules.separator === ',' && usual === ',' && this.has(Shape.pointOrGroup);
    const open = rules.separator === ';' || isHearsay ? [Shape.commaOrGroup, Shape.pointOrGroup] : [Shape.commaOrGroup];
    if ((rules.decimal ?? own ?? (isHearsay ? undefined : usual)) === undefined && this.has(...open)) {
      this.#report(
        this.#errors,
        this.#example(open),
        "may be a fraction or thousands. Pass decimal: '.' or decimal: ','",
      );
    }
    if (
      !this.rules.type &&
      this.only([Shape.int32]) &&
      NAMED_DATE.test(this.rules.name) &&
      SERIAL_DATE.test(this.#example([Shape.int32]).text)
    ) {
      const advice = "Save the column as dates, or set its `dtype` to 'int32' to keep the numbers";
      this.#report(
        this.#warnings,
        this.#example([Shape.int32]),
        `may be a date as a spreadsheet's count of days. ${advice}`,
      );
    }
    const type = this.has(Shape.int64) && !hasFractions ? 'int64' : this.only([Shape.int32]) ? 'int32' : 'float64';
    return { type, decimal };
  }

  #dates({ rules, dateOrder: usual }: Context): Partial<Reading> {
    const order = rules.dateOrder ?? soleOrder([this]) ?? (this.has(Shape.dottedDate) ? 'dmy' : usual);
    const against = order === 'mdy' ? Shape.dayFirst : Shape.monthFirst;
    if (this.has(against)) {
      const problem = `has its ${order === 'mdy' ? 'day' : 'month'} first, unlike other dates or \`dateOrder\``;
      this.#report(this.#errors, this.#example([against]), `${problem}. Correct it, or set its \`dtype\` to 'string'`);
    } else if (order === undefined && this.has(Shape.eitherOrder, Shape.shortYear)) {
      const example = this.#example([Shape.eitherOrder, Shape.shortYear]);
      this.#report(this.#errors, example, "may have its day or its month first. Pass dateOrder: 'dmy' or 'mdy'");
    }
    if (this.has(Shape.localTime) && this.has(Shape.zonedTime) && !this.rules.type) {
      return this.#asText(
        [Shape.localTime],
        "has no time zone, unlike others. To take it as UTC, set its `dtype` to 'timestamp'",
      );
    }
    return {
      type: this.has(Shape.localTime, Shape.zonedTime) ? 'timestamp' : 'date',
      dateOrder: order ?? USUAL_SPELLING.dateOrder,
      digits: this.has(Shape.nanoseconds) ? 6 : this.has(Shape.microseconds) ? 3 : 0,
      zoned: this.has(Shape.zonedTime),
    };
  }

  /** Text is never wrong, but says so when the column was probably meant as something else. */
  #text(): Partial<Reading> {
    if (this.has(Shape.code) && !this.has(...FRACTIONS)) return TEXT;
    if (this.only([...DATES, Shape.shortYear])) {
      return this.#asText([Shape.shortYear], "may be a date with a short year. If so, pass dateOrder: 'dmy' or 'mdy'");
    }
    if (this.only([...NUMBERS, Shape.decorated])) {
      return this.#asText(
        [Shape.decorated],
        'has a unit or a sign that is not part of a number. Convert it with `withColumn`',
      );
    }
    const kind = KINDS.find(({ shapes }) => 2 * this.#count(shapes) > this.#count(VALUE_SHAPES));
    if (kind === undefined) return TEXT;
    const others = VALUE_SHAPES.filter((shape) => !(kind.shapes as readonly Shape[]).includes(shape));
    return this.#asText(others, `stands among ${kind.noun}. If it marks a missing value, list it in \`nullValues\``);
  }

  #asText(shapes: readonly Shape[], problem: string): Partial<Reading> {
    if (this.rules.type) this.#report(this.#errors, this.#example(shapes), problem);
    else
      this.#report(
        this.#warnings,
        this.#example(shapes),
        `${problem}. The column is read as text, which its \`dtype\` 'string' confirms`,
      );
    return TEXT;
  }

  #count(shapes: readonly Shape[]): number {
    return shapes.reduce<number>((sum, shape) => sum + this.evidence.counts[shape], 0);
  }

  #example(shapes: readonly Shape[]): Example {
    return shapes.map((shape) => this.evidence.examples[shape]).find((example) => example) as Example;
  }

  #report(faults: Fault[], { text, place }: Example, problem: string): void {
    faults.push({ place, problem: `${quoted(text)} in column "${this.rules.name}" ${problem}.` });
  }
}
