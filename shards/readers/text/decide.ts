/** Decides how each column of a file is read, from the evidence of them all. */
import type { ReadColumn } from '../origin.ts';
import type { ColumnReading } from './column.ts';
import { ColumnSurvey, type FileContext, soleOrder } from './column-type.ts';
import type { Evidence } from './evidence.ts';
import { CLEAR_MARKERS, DATES, DEFAULT_MARKERS, NUMBERS, ValueForm } from './forms.ts';
import { type Example, type FileFault, quoted } from './place.ts';
import type { TextRules } from './rules.ts';
import { USUAL_SPELLING } from './values.ts';

interface TypeDecision {
  readonly readings: ColumnReading[];
  readonly columns: ReadColumn[];
  /** The read must stop, unless more rows settle them. */
  readonly errors: FileFault[];
  readonly warnings: FileFault[];
}

/** Readings that make no assumption, for gathering the first evidence. */
export function openReadings(rules: TextRules): ColumnReading[] {
  return rules.columns.map(({ name, type, nullValues, textual, expected }) => ({
    name,
    type: type ?? 'null',
    fixed: type !== undefined,
    decimal: rules.decimal ?? USUAL_SPELLING.decimal,
    dateOrder: rules.dateOrder ?? USUAL_SPELLING.dateOrder,
    digits: 0,
    zoned: false,
    markers: nullValues ?? (type === 'string' || (textual && !type && !expected) ? [] : DEFAULT_MARKERS),
    nulls: nullValues ?? [],
    exactMarkers: rules.legacyMarkers === true,
  }));
}

/** A column that `earlier` read as text stays text, because no evidence of other types was gathered for it. */
export function decide(
  rules: TextRules,
  evidence: readonly Evidence[],
  earlier?: readonly ColumnReading[],
): TypeDecision {
  const columns = evidence.map((found, index) => new ColumnSurvey(rules.columns[index], found));
  const numeric = columns.filter((column) => column.only(NUMBERS) || column.rules.type?.match(/int|float/));
  const temporal = columns.filter((column) => column.only(DATES) || column.rules.type?.match(/date|time/));
  // A comma between digits in a comma-separated file is as often a list, so it does not outvote a point.
  const points = numeric.some((column) => column.has(ValueForm.point));
  const commas = numeric.some((column) => column.has(ValueForm.comma)) && !(points && rules.separator === ',');
  const context: FileContext = {
    rules,
    witnesses: columns.filter((column) => column.rules.type !== 'string' && !column.rules.numeric),
    decimal: points === commas ? undefined : points ? '.' : ',',
    dateOrder: soleOrder(temporal),
  };
  const typed = openReadings(rules).map((open, index): ColumnReading => {
    const reading = { ...open, ...columns[index].choose(context) };
    return reading.type === 'string' || earlier?.[index].type === 'string' ? { ...open, type: 'string' } : reading;
  });
  const usual = columns.map(({ rules, evidence }): Evidence['markers'] =>
    rules.nullValues ? new Map() : evidence.markers,
  );
  const amongValues = new Set(
    typed.flatMap(({ type }, index) => (type === 'string' || type === 'null' ? [] : [...usual[index].keys()].sort())),
  );
  const shared = typed.map(({ type }, index) =>
    type === 'string' && usual[index].size > 0 ? sharedMarkers(evidence[index], amongValues) : [],
  );
  // A file that has NULL among its numbers writes every gap so. But None or - may be both a gap there and a category here.
  const isNull = (marker: string): boolean => rules.legacyMarkers === true || CLEAR_MARKERS.includes(marker);
  const readings = typed.map((reading, index) => ({
    ...reading,
    nulls: [...reading.nulls, ...shared[index].filter(isNull)],
  }));
  const read = readings.map(({ type, nulls }, index): ReadColumn => {
    const { rules, settled } = columns[index];
    const nullValues = rules.nullValues ?? (nulls.length > 0 ? nulls : undefined);
    return {
      format: type === 'null' ? undefined : { type, nullValues, ...settled },
      markers: [...usual[index].keys()].filter((marker) => type !== 'string' || nulls.includes(marker)),
      sharedMarkers: shared[index].filter((marker) => !isNull(marker)),
    };
  });
  const texts = readings.flatMap(({ name, type, nulls }, index) =>
    type === 'string' ? [{ name, nulls, markers: usual[index] }] : [],
  );
  const warnings = [...columns.flatMap((column) => column.warnings), ...markerWarnings(texts, amongValues)];
  return { readings, columns: read, errors: columns.flatMap((column) => column.errors), warnings };
}

/** The markers in a column of text that the file's numbers, dates or booleans use too. */
function sharedMarkers({ markers, prose, counts }: Evidence, amongValues: ReadonlySet<string>): string[] {
  // Among codes in capitals, NA may be Namibia or North America.
  const mayBeCode = (marker: string): boolean => marker === 'NA' && !prose && counts[ValueForm.word] > 0;
  return [...markers.keys()].filter((marker) => amongValues.has(marker) && !mayBeCode(marker)).sort();
}

interface TextColumn {
  readonly name: string;
  readonly nulls: readonly string[];
  readonly markers: Evidence['markers'];
}

/** One warning for each marker that stays text, but may have been meant as missing. */
function markerWarnings(columns: readonly TextColumn[], amongValues: ReadonlySet<string>): FileFault[] {
  const doubts = new Map<string, { example: Example; names: string[] }>();
  for (const { name, nulls, markers } of columns) {
    for (const [marker, example] of markers) {
      if (nulls.includes(marker) || !(CLEAR_MARKERS.includes(marker) || amongValues.has(marker))) continue;
      if (!doubts.has(marker)) doubts.set(marker, { example, names: [] });
      doubts.get(marker)?.names.push(name);
    }
  }
  const option = (markers: Iterable<string>): string => `nullValues: [${[...markers].map(quoted).join(', ')}]`;
  return [...doubts.values()].map(({ example: { text, place }, names }) => {
    const where = `column "${names[0]}"${names.length > 1 ? ` and ${names.length - 1} more` : ''}`;
    const ifNot = amongValues.has(text) ? "set its `dtype` to 'string'" : option(amongValues);
    const advice = `If it marks a missing value, pass ${option(new Set([text, ...amongValues]))}; if not, ${ifNot}`;
    return { place, problem: `${quoted(text)} in ${where} is kept as text. ${advice}.` };
  });
}
