/** Decides how each column of a file is read, from the evidence of them all. */
import type { ReadColumn } from '../origin.ts';
import type { ColumnReading } from './column.ts';
import { ColumnSurvey, type FileContext, soleOrder } from './column-type.ts';
import type { Evidence } from './evidence.ts';
import { CLEAR_MARKERS, DATES, DEFAULT_MARKERS, NUMBERS, ValueForm } from './forms.ts';
import { markerWarnings, sharedMarkers } from './markers.ts';
import type { FileFault } from './place.ts';
import type { TextRules } from './rules.ts';
import { USUAL_SPELLING } from './values.ts';

export interface TypeDecision {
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
  const errors: FileFault[] = [];
  const warnings: FileFault[] = [];
  const columns = evidence.map((found, index) => new ColumnSurvey(rules.columns[index], found, errors, warnings));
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
  return { readings, columns: read, errors, warnings: [...warnings, ...markerWarnings(texts, amongValues)] };
}
