/** What a model remembers of how its data was read, and what it therefore expects of later data. */

import type { Expectations, ExpectedColumn } from '../../readers/text/expected.ts';
import { type ColumnFormat, familyOf } from '../../readers/text/format.ts';
import { CLEAR_MARKERS, DEFAULT_MARKERS } from '../../readers/text/forms.ts';
import type { DataReading } from './reading-state.ts';
import type { Feature, Label, TabularState } from './state.ts';

export type Formatted<Part> = Part & { readonly format?: ColumnFormat };

/** Gives each feature or label the format by which its values are converted. */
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

/** An encoder of version 1 has no formats, but mostly shows its columns' types. */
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

/** A label need not be there to predict, so only the `measured` columns must hold their kind of value. */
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

/** A file without a header takes the names that were given in training, with or without the labels'. */
export function namesByWidth(names: readonly string[] | undefined, labels: readonly string[]): (readonly string[])[] {
  return names ? [names, names.filter((name) => !labels.includes(name))] : [];
}
