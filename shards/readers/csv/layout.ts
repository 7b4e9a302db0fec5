/** Finds the table in a CSV file: its separator, its column names, and where its rows begin and end. */
import type { z } from 'zod';
import { checkColumnCount } from '../../arrow/table.ts';
import type { SourceFile } from '../files/source.ts';
import type { FileBody } from '../text/chunks.ts';
import type { Expectations } from '../text/expected.ts';
import { DEFAULT_MARKERS, ValueForm } from '../text/forms.ts';
import { errorFromProblem, quoted } from '../text/position.ts';
import { readValue } from '../text/values.ts';
import { type HeadRow, readHead, readTail } from './head.ts';
import type { csvOptions } from './read-csv.ts';
import type { Dialect } from './tokeniser.ts';

export interface CsvLayout extends Dialect {
  readonly names: readonly string[];
}

const MAX_TITLE_ROWS = 30;
const TOTAL = /^(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal):?$/i;

class LayoutError extends Error {
  readonly row: HeadRow;

  constructor(row: HeadRow, message: string) {
    super(`the row ${quoted(row.fields.join(', '))} ${message}`);
    this.row = row;
  }
}

/** Returns undefined for a file without rows. `known` is the header of an earlier file. */
export async function findTable(
  subject: string,
  file: SourceFile,
  options: z.output<typeof csvOptions>,
  known?: readonly string[],
): Promise<FileBody<CsvLayout> | undefined> {
  const { skipRows, skipBelowHeader, skipFooter, like } = options;
  const head = await readHead(subject, file, options);
  if (head.rows.length === 0) return undefined;
  checkColumnCount(head.width);
  const cells = new Cells(options.nullValues ?? [...DEFAULT_MARKERS, ...markersOf(like)]);
  try {
    const rows = skipRows === undefined ? head.rows.slice(titleRows(head.rows, head.width, cells)) : head.rows;
    const [first] = rows;
    const isKnown = known?.every((name, index) => name === first.fields[index]);
    const hasHeader =
      options.header ?? (isKnown || namesModelColumns(first, like) || isHeader(rows, options.names, cells));
    if (hasHeader && skipBelowHeader === undefined) checkSecondHeader(rows, cells, like);
    const start = hasHeader ? rows[Math.min(skipBelowHeader ?? 0, rows.length - 1)].end : first.start;
    const tail = await readTail(file, start, head.dialect, skipFooter ?? 1);
    if (skipFooter === undefined && tail.length > 0) checkTotalsRow(tail[0], rows);
    const end = skipFooter ? (tail.at(-1)?.start ?? start) : file.size;
    const trainedNames = hasHeader ? undefined : like?.names.find(({ length }) => length === first.fields.length);
    const names = namesOf(rows, hasHeader, options.names ?? trainedNames);
    checkColumnCount(names.length);
    return { file, start, end, layout: { ...head.dialect, names } };
  } catch (error) {
    if (!(error instanceof LayoutError)) throw error;
    throw await errorFromProblem(subject, { position: { file, offset: error.row.start }, message: error.message });
  }
}

/** Classifies cells as missing, words or values (numbers, dates and booleans), to tell a header from data. */
class Cells {
  readonly #markers: ReadonlySet<string>;
  readonly #kinds = new Map<string, 'missing' | 'word' | 'value'>();

  constructor(markers: readonly string[]) {
    this.#markers = new Set(['', ...markers]);
  }

  kind(text = ''): 'missing' | 'word' | 'value' {
    const kind =
      this.#kinds.get(text) ??
      (this.#markers.has(text) ? 'missing' : readValue(text).form === ValueForm.word ? 'word' : 'value');
    this.#kinds.set(text, kind);
    return kind;
  }

  /** The cells of `rows[index]` that stand above a column of numbers, dates or booleans. */
  aboveValues(rows: readonly HeadRow[], index: number): { text: string; kind: string; column: number }[] {
    const below = rows.slice(index + 1, index + 41);
    return rows[index].fields.flatMap((text, column) => {
      const kinds = below.map(({ fields }) => this.kind(fields[column]));
      const values = kinds.filter((kind) => kind === 'value').length;
      return values > 0 && values >= kinds.filter((kind) => kind === 'word').length
        ? [{ text, kind: this.kind(text), column }]
        : [];
    });
  }

  /** How many columns of values have a word in this row, or 0 if any of them has a value in it. */
  namedBy(rows: readonly HeadRow[], index: number): number {
    const kinds = this.aboveValues(rows, index).map(({ kind }) => kind);
    return kinds.includes('value') ? 0 : kinds.filter((kind) => kind === 'word').length;
  }
}

function filledWidth({ fields }: HeadRow): number {
  return fields.findLastIndex((field) => field !== '') + 1;
}

function filledCount({ fields }: HeadRow): number {
  return fields.filter((field) => field !== '').length;
}

/** How many rows above the table are a title or notes. They are skipped only if a header follows them. */
function titleRows(rows: readonly HeadRow[], width: number, cells: Cells): number {
  const used = Math.max(...rows.filter(({ fields }) => fields.length === width).map(filledWidth), 1);
  const isFull = (row: HeadRow): boolean => row.fields.length >= used && 2 * filledCount(row) > used;
  const top = rows.slice(0, MAX_TITLE_ROWS);
  const isNames = (row: HeadRow): boolean => isFull(row) && row.fields.every((field) => cells.kind(field) !== 'value');
  // Notes may be as wide as a narrow table, but then an empty line sets them apart.
  const apart = top.findIndex(
    (row, index) =>
      index > 0 &&
      row.afterGap &&
      isFull(row) &&
      cells.namedBy(rows, index) > 0 &&
      row.fields.join() !== rows[0].fields.join() &&
      rows.slice(0, index).every((above) => filledCount(above) <= 2) &&
      cells.namedBy(rows.slice(0, index), 0) === 0,
  );
  if (apart > 0) return apart;
  const first = top.findIndex(isFull);
  if (first <= 0) return 0;
  const areTitles = rows.slice(0, first).every((row) => filledCount(row) === 1 && row.fields[0] !== '');
  const isWide = rows[0].fields.length >= used;
  if (cells.namedBy(rows, first) > 0 && (areTitles || !isWide)) return first;
  if (areTitles && isNames(rows[first]) && (rows[first].afterGap || (!isWide && used > 2))) return first;
  if (areTitles && rows[first].afterGap && cells.aboveValues(rows, first).some(({ kind }) => kind === 'word'))
    return first;
  if (isWide || rows.length === 2) return 0;
  throw new LayoutError(
    rows[0],
    `has ${rows[0].fields.length} of the ${width} fields that most rows have. If the table starts further down, ` +
      'set `skipRows` to the number of lines above it. If this is a header with too few names, pass `header: true` ' +
      'and `names`. If the separator is wrong, set `sep`.',
  );
}

function markersOf(like: Expectations | undefined): readonly string[] {
  return like?.nullValues ?? [...(like?.columns.values() ?? [])].flatMap(({ nullValues = [] }) => nullValues);
}

/** Whether most fields name the model's columns. The default names "0", "1", … could be data, so do not count. */
function namesModelColumns({ fields }: HeadRow, like: Expectations | undefined): boolean {
  const named = fields.filter((field) => like?.columns.has(field) && !/^\d+$/.test(field));
  return 2 * named.length > fields.length;
}

function isHeader(rows: readonly HeadRow[], names: readonly string[] | undefined, cells: Cells): boolean {
  const [{ fields }, ...below] = rows;
  if (names !== undefined) return names.every((name, index) => name === fields[index]) || cells.namedBy(rows, 0) > 0;
  const above = cells.aboveValues(rows, 0);
  if (above.some(({ kind }) => kind === 'word')) return true;
  const values = above.filter(({ kind }) => kind === 'value');
  const unsure = 'could be column names or data. Pass `header: true` for names, or `header: false` for data.';
  if (values.length === 0) {
    if (below.length === 0) return fields.some((field) => cells.kind(field) !== 'value');
    // A name that recurs in its column is probably data. One is enough, since beside free text only a label recurs.
    const recurs = fields.some((field, column) => field !== '' && below.some((row) => row.fields[column] === field));
    if (recurs) throw new LayoutError(rows[0], unsure);
    return true;
  }
  // Years, dates and the indices 0, 1, 2, … can be column names too.
  const isYear = (text = ''): boolean => /^(19|20)\d\d$/.test(text);
  const isDate = (text = ''): boolean =>
    readValue(text).form >= ValueForm.date && readValue(text).form <= ValueForm.shortYear;
  const unlike = (test: (text?: string) => boolean): boolean =>
    values.every(({ text, column }) => test(text) && !below.some((row) => test(row.fields[column])));
  if (values.length > 1 && (unlike(isYear) || unlike(isDate))) return true;
  const counts = (row: HeadRow): boolean =>
    values.every(({ column }, index) => Number(row.fields[column]) === Number(row.fields[values[0].column]) + index);
  const positions = values.length > 1 && values[0].text === '0' && counts(rows[0]) && !counts(below[0]);
  if (positions || (fields.length > 1 && below.length > 2 && unlike(isYear))) throw new LayoutError(rows[0], unsure);
  return false;
}

function checkSecondHeader(rows: readonly HeadRow[], cells: Cells, like: Expectations | undefined): void {
  if (rows.length < 3 || filledCount(rows[1]) === 0) return;
  const [header, second] = rows;
  const above = cells.aboveValues(rows, 1);
  if (above.some(({ kind }) => kind === 'value')) return;
  const isText = (column: number): boolean => like?.columns.get(header.fields[column])?.type === 'string';
  const words = above.filter(({ kind }) => kind === 'word');
  if (words.length > 0 && words.every(({ column }) => isText(column))) return;
  const named = cells.namedBy(rows, 1);
  // A single word above values may be a typo in the data, unless something else sets the row apart.
  const marks = above.filter(({ text }) => text === '-').length;
  const isBare = filledCount(second) === named + marks && second.fields.length > filledCount(second);
  const isApart = filledCount(header) < filledCount(second) || above.some(({ text }) => /^[[(].*[\])]$/.test(text));
  if (!(named >= 2 || isBare || (named === 1 && isApart))) return;
  throw new LayoutError(
    rows[1],
    'has text in columns of numbers, dates or booleans. If it is the header, set `skipRows` to the number of lines above it. ' +
      'If it holds units or notes, pass `skipBelowHeader: 1`. If it is data, pass `skipBelowHeader: 0`.',
  );
}

function checkTotalsRow(last: HeadRow, rows: readonly HeadRow[]): void {
  const column = last.fields.findIndex((field) => field !== '');
  if (last.fields.length < 2 || !TOTAL.test(last.fields[column] ?? '')) return;
  const others = rows.filter(({ start, end }) => last.start < start || last.start >= end);
  if (others.some(({ fields }) => fields[column] === last.fields[column])) return;
  throw new LayoutError(
    last,
    'looks like a row of totals. Pass `skipFooter: 1` to leave it out, or `skipFooter: 0` to keep it.',
  );
}

function namesOf(rows: readonly HeadRow[], hasHeader: boolean, given?: readonly string[]): readonly string[] {
  const [first] = rows;
  const data = hasHeader && rows.length > 1 ? rows[1] : first;
  // Separators at the end of every row are a spreadsheet's unused columns.
  const used = Math.max(
    filledWidth(first),
    ...rows.filter(({ fields }) => fields.length === first.fields.length).map(filledWidth),
  );
  if (given !== undefined) {
    if (given.length >= filledWidth(data) && given.length <= data.fields.length) return given;
    throw new LayoutError(
      data,
      `has ${data.fields.length} fields, but \`names\` has ${given.length}. List a name for every field, and use \`columns\` to read only some.`,
    );
  }
  const taken = new Set<string>();
  return first.fields.slice(0, hasHeader ? used : undefined).map((field, index) => {
    const base = (hasHeader && field.trim()) || `${index}`;
    let name = base;
    for (let repeat = 1; taken.has(name); repeat++) name = `${base}.${repeat}`;
    taken.add(name);
    return name;
  });
}
