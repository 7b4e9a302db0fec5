/** `console.log` cannot wait for an executor, so each partition reports its first rows when it is built. */

import { inspect } from 'node:util';
import type { Data, Schema, Table } from 'apache-arrow';
import { counted } from '../../src/wording/numbers.ts';
import { isNumeric, isText } from '../arrow/layout.ts';
import { columnsOf } from '../arrow/table.ts';
import { rowRange, takeData } from '../arrow/take.ts';
import { valuesOf } from '../arrow/values.ts';
import type { PreviewRow } from './contract.ts';

export const PREVIEW_ROWS = 5;
const PREVIEW_COLUMNS = 12;
const MAX_CELL_WIDTH = 24;

export function previewOf(table: Table): PreviewRow[] {
  const rows = rowRange(0, Math.min(table.numRows, PREVIEW_ROWS));
  const columns = columnsOf(table)
    .slice(0, PREVIEW_COLUMNS)
    .map(([name, data]) => [name, cellsOf(takeData(data, rows))] as const);
  return Array.from(rows, (row) => new Map(columns.map(([name, cells]) => [name, cells[row]])));
}

function cellsOf(data: Data): string[] {
  try {
    return valuesOf(data).map(cellText);
  } catch {
    // A value that JavaScript cannot represent, such as an infinite timestamp, must not fail the operation.
    return Array.from({ length: data.length }, () => '?');
  }
}

function cellText(value: unknown): string {
  const text = fullText(value);
  return text.length > MAX_CELL_WIDTH ? `${text.slice(0, MAX_CELL_WIDTH - 1)}…` : text;
}

function fullText(value: unknown): string {
  if (typeof value === 'number') return String(Number.isInteger(value) ? value : Number(value.toPrecision(7)));
  if (typeof value === 'bigint') return String(value);
  // Quoting escapes line breaks and terminal codes.
  if (typeof value === 'string') return inspect(value.slice(0, MAX_CELL_WIDTH + 1)).slice(1, -1);
  if (value instanceof Date) return value.toJSON()?.replace(/(T00:00:00)?\.000Z$/, '') ?? 'Invalid Date';
  if (Buffer.isBuffer(value)) return `${value.length} bytes`;
  if (Array.isArray(value) || ArrayBuffer.isView(value)) {
    return `[${Array.from((value as unknown[]).slice(0, MAX_CELL_WIDTH), fullText).join(', ')}]`;
  }
  return inspect(value, { depth: 0, breakLength: Number.POSITIVE_INFINITY });
}

export function printedTable(schema: Schema, sizes: readonly number[], preview: readonly PreviewRow[]): string {
  const rows = sizes.reduce((sum, size) => sum + size, 0);
  const columns = schema.fields.slice(0, PREVIEW_COLUMNS).map(({ name, type }) => {
    const heading = [name, isText(type) ? 'Utf8' : String(type)].map(cellText);
    const cells = [...heading, ...preview.map((row) => row.get(name) ?? 'null')];
    const width = Math.max(...cells.map((cell) => cell.length));
    return cells.map((cell) => (isNumeric(type) ? cell.padStart(width) : cell.padEnd(width)));
  });
  const lines = (columns[0] ?? []).map((_, line) => columns.map((cells) => cells[line]).join('  '));
  const hidden = [
    counted(rows - preview.length, 'more row'),
    counted(schema.fields.length - columns.length, 'more column'),
  ];
  const rest = hidden.filter((text) => !text.startsWith('0 ')).join(' and ');
  return [
    `XShards: ${counted(rows, 'row')}, ${counted(schema.fields.length, 'column')}, ${counted(sizes.length, 'partition')}`,
    ...lines.map((line) => line.trimEnd()),
    ...(rest ? [`… ${rest}`] : []),
  ].join('\n');
}
