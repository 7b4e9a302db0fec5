/** Infers how to parse each column of a file, from the evidence of all its columns. */
import type { ReadColumn } from '../origin.ts';
import type { ParseSpec } from './column.ts';
import { ColumnInference, type FileContext, soleOrder } from './column-type.ts';
import type { Evidence } from './evidence.ts';
import type { ExpectedColumn } from './expected.ts';
import { CLEAR_MARKERS, DATES, DEFAULT_MARKERS, NUMBERS, type Spelling, ValueForm } from './forms.ts';
import { type Example, type FileProblem, quoted } from './position.ts';
import { type ColumnType, DEFAULT_SPELLING } from './values.ts';

/** What the options, the file format and a model (`like`) specify for a column. */
export interface ColumnRules {
  readonly name: string;
  readonly type?: ColumnType;
  readonly nullValues?: readonly string[];
  /** Set when the format itself marks the values as text, as JSON does. Only dates are looked for then. */
  readonly textual?: boolean;
  /** Set when the format marks all or some of the values as numbers, which then use a decimal point. */
  readonly numeric?: 'all' | 'some';
  readonly expected?: ExpectedColumn;
}

export interface TextRules extends Partial<Spelling> {
  readonly columns: readonly ColumnRules[];
  /** The separator of a CSV file hints at its decimal mark. */
  readonly separator?: string;
  /** The separator of the model's training file. */
  readonly trainedSeparator?: string;
  readonly legacyMarkers?: boolean;
}

interface InferredTypes {
  readonly specs: ParseSpec[];
  readonly columns: ReadColumn[];
  /** These fail the read, unless the evidence of further rows resolves them. */
  readonly errors: FileProblem[];
  readonly warnings: FileProblem[];
}

/** Specs that assume no type, for collecting the first evidence. */
export function initialSpecs(rules: TextRules): ParseSpec[] {
  return rules.columns.map(({ name, type, nullValues, textual, expected }) => ({
    name,
    type: type ?? 'null',
    isUserType: type !== undefined,
    decimal: rules.decimal ?? DEFAULT_SPELLING.decimal,
    dateOrder: rules.dateOrder ?? DEFAULT_SPELLING.dateOrder,
    digits: 0,
    zoned: false,
    markers: nullValues ?? (type === 'string' || (textual && !type && !expected) ? [] : DEFAULT_MARKERS),
    nulls: nullValues ?? [],
    exactMarkers: rules.legacyMarkers === true,
  }));
}

/** A column that `earlier` parsed as text stays text, because no evidence of other types was collected for it. */
export function inferTypes(
  rules: TextRules,
  evidence: readonly Evidence[],
  earlier?: readonly ParseSpec[],
): InferredTypes {
  const columns = evidence.map((found, index) => new ColumnInference(rules.columns[index], found));
  const numeric = columns.filter((column) => column.only(NUMBERS) || column.rules.type?.match(/int|float/));
  const temporal = columns.filter((column) => column.only(DATES) || column.rules.type?.match(/date|time/));
  // A comma between digits in a comma-separated file is as often a list, so it does not outvote a point.
  const points = numeric.some((column) => column.has(ValueForm.point));
  const commas = numeric.some((column) => column.has(ValueForm.comma)) && !(points && rules.separator === ',');
  const context: FileContext = {
    rules,
    peers: columns.filter((column) => column.rules.type !== 'string' && !column.rules.numeric),
    decimal: points === commas ? undefined : points ? '.' : ',',
    dateOrder: soleOrder(temporal),
  };
  const typed = initialSpecs(rules).map((initial, index): ParseSpec => {
    const spec = { ...initial, ...columns[index].choose(context) };
    return spec.type === 'string' || earlier?.[index].type === 'string' ? { ...initial, type: 'string' } : spec;
  });
  const defaultMarkers = columns.map(({ rules, evidence }): Evidence['markers'] =>
    rules.nullValues ? new Map() : evidence.markers,
  );
  const amongValues = new Set(
    typed.flatMap(({ type }, index) =>
      type === 'string' || type === 'null' ? [] : [...defaultMarkers[index].keys()].sort(),
    ),
  );
  const shared = typed.map(({ type }, index) =>
    type === 'string' && defaultMarkers[index].size > 0 ? sharedMarkers(evidence[index], amongValues) : [],
  );
  // A file with NULL in a number column writes every missing value that way. But None or - may mean missing in a number
  // column and still be a category in a text column.
  const isNull = (marker: string): boolean => rules.legacyMarkers === true || CLEAR_MARKERS.includes(marker);
  const specs = typed.map((spec, index) => ({
    ...spec,
    nulls: [...spec.nulls, ...shared[index].filter(isNull)],
  }));
  const read = specs.map(({ type, nulls }, index): ReadColumn => {
    const { rules, detected } = columns[index];
    const nullValues = rules.nullValues ?? (nulls.length > 0 ? nulls : undefined);
    return {
      format: type === 'null' ? undefined : { type, nullValues, ...detected },
      markers: [...defaultMarkers[index].keys()].filter((marker) => type !== 'string' || nulls.includes(marker)),
      sharedMarkers: shared[index].filter((marker) => !isNull(marker)),
    };
  });
  const texts = specs.flatMap(({ name, type, nulls }, index) =>
    type === 'string' ? [{ name, nulls, markers: defaultMarkers[index] }] : [],
  );
  const warnings = [...columns.flatMap((column) => column.warnings), ...markerWarnings(texts, amongValues)];
  return { specs, columns: read, errors: columns.flatMap((column) => column.errors), warnings };
}

/** The default markers in a text column that the file's number, date or boolean columns use too. */
function sharedMarkers({ markers, hasFreeText, counts }: Evidence, amongValues: ReadonlySet<string>): string[] {
  // Among codes in capitals, NA may be Namibia or North America.
  const mayBeCode = (marker: string): boolean => marker === 'NA' && !hasFreeText && counts[ValueForm.word] > 0;
  return [...markers.keys()].filter((marker) => amongValues.has(marker) && !mayBeCode(marker)).sort();
}

interface TextColumn {
  readonly name: string;
  readonly nulls: readonly string[];
  readonly markers: Evidence['markers'];
}

/** One warning for each marker that stays text, but may have been meant as missing. */
function markerWarnings(columns: readonly TextColumn[], amongValues: ReadonlySet<string>): FileProblem[] {
  const unsure = new Map<string, { example: Example; names: string[] }>();
  for (const { name, nulls, markers } of columns) {
    for (const [marker, example] of markers) {
      if (nulls.includes(marker) || !(CLEAR_MARKERS.includes(marker) || amongValues.has(marker))) continue;
      if (!unsure.has(marker)) unsure.set(marker, { example, names: [] });
      unsure.get(marker)?.names.push(name);
    }
  }
  const option = (markers: Iterable<string>): string => `\`nullValues: [${[...markers].map(quoted).join(', ')}]\``;
  return [...unsure.values()].map(({ example: { text, position }, names }) => {
    const where = `column "${names[0]}"${names.length > 1 ? ` and ${names.length - 1} more` : ''}`;
    const ifNot = amongValues.has(text) ? "set the column's `dtype` to 'string'" : `pass ${option(amongValues)}`;
    const advice = `If it marks a missing value, pass ${option(new Set([text, ...amongValues]))}. If not, ${ifNot} to silence this warning`;
    return { position, message: `${quoted(text)} in ${where} is kept as text. ${advice}.` };
  });
}
