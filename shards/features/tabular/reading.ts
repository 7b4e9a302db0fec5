/** Derives column formats, and what readers should expect of later files, from a model's stored `DataReading`. */

import type { Expectations, ExpectedColumn } from '../../readers/text/expected.ts';
import { type ColumnFormat, familyOf } from '../../readers/text/format.ts';
import { CLEAR_MARKERS, DEFAULT_MARKERS } from '../../readers/text/forms.ts';
import type { DataReading } from './reading-state.ts';
import type { Feature, Label, TabularState } from './state.ts';

export type Formatted<Part> = Part & { readonly format?: ColumnFormat };

/** Attaches to each feature or label the format used to parse its values. */
export function withFormats<Part extends Feature | Label>(
  { reading }: TabularState,
  parts: readonly Part[],
): Formatted<Part>[] {
  const usual = reading?.file?.columns.filter(({ type, nullValues }) => type !== 'string' && !nullValues);
  const hadUsualMarkers = new Set(usual?.map(({ column }) => column));
  const inputs = new Map(
    reading?.inputs.map(({ column, ...format }) => [
      column,
      format.type !== 'string' && hadUsualMarkers.has(column) ? { ...format, nullValues: DEFAULT_MARKERS } : format,
    ]),
  );
  return parts.map((part) => ({ ...part, format: inputs.get(part.column) ?? impliedFormat(part) }));
}

export function labelOf(state: TabularState): Formatted<Label> {
  return withFormats(state, [state.label])[0];
}

export function categoriesIn(part: Feature | Label): readonly string[] | undefined {
  return 'vocabulary' in part ? part.vocabulary : 'classes' in part ? part.classes : undefined;
}

/** Version 1 encoders store no formats, but a column's type can usually be inferred from how it is encoded. */
function impliedFormat(part: Feature | Label): ColumnFormat | undefined {
  if ('width' in part) return undefined;
  if ('vocabularySize' in part) return { type: 'string' };
  const keys = categoriesIn(part);
  if (keys === undefined) return { type: 'cycles' in part ? 'timestamp' : 'float64' };
  const isKeyOfValue = (key: string): boolean => /^(true|false|0|-?[1-9]\d*)$/.test(key) || String(Number(key)) === key;
  if ('type' in part ? part.type !== 'Utf8' : keys.every(isKeyOfValue)) return undefined;
  return { type: 'string', nullValues: CLEAR_MARKERS.filter((marker) => !keys.includes(marker)) };
}

export function expectationsOfEncoder(state: TabularState): Expectations {
  const { features, label, reading } = state;
  const inputs = withFormats(state, [...features, label]).flatMap(({ column, format }) =>
    format ? [{ column, ...format }] : [],
  );
  const measured = features.filter(({ kind }) => kind === 'number' || kind === 'date').map(({ column }) => column);
  const lists = features.filter(({ kind }) => kind === 'list').map(({ column }) => column);
  return expectationsOf({ ...reading, inputs }, { measured, lists, labels: [label.column] });
}

/** Labels may be absent when predicting, so only the `measured` columns (numbers and dates) are marked as required. */
export function expectationsOf(
  { inputs, file }: DataReading,
  { measured, lists, labels }: Record<'measured' | 'lists' | 'labels', readonly string[]>,
): Expectations {
  const isMeasured = new Set(measured);
  const columns = new Map<string, ExpectedColumn>(
    inputs.map(({ column, ...format }) => [column, { ...format, required: isMeasured.has(column) }]),
  );
  for (const { column, ...format } of file?.columns ?? []) {
    const input = columns.get(column);
    const isAsRead = input !== undefined && familyOf(input.type) === familyOf(format.type);
    columns.set(column, { ...format, required: isAsRead && input.required });
  }
  return { columns, lists, separator: file?.separator, names: namesByWidth(file?.names, labels) };
}

/** The candidate column names for a headerless file: those given in training, with and without the labels. */
export function namesByWidth(names: readonly string[] | undefined, labels: readonly string[]): (readonly string[])[] {
  return names ? [names, names.filter((name) => !labels.includes(name))] : [];
}
