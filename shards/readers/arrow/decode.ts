/** The executor's side of reading Arrow IPC. */
import { CompressionType, compressionRegistry, type Table, tableFromIPC } from 'apache-arrow';
import { decompress } from 'fzstd';
import { decompressFrameSync } from 'lz4-napi';
import { emptyTable } from '../../arrow/ipc.ts';
import { columnsOf, tableOf } from '../../arrow/table.ts';
import { rowRange, takeData } from '../../arrow/take.ts';
import { inUsualLayout } from '../../arrow/usual.ts';
import { concatBytes } from '../../duckdb/strings.ts';
import { readLocal } from '../files/access.ts';
import type { Extent } from '../files/source.ts';
import { joinParts } from '../join.ts';

/** Rows of the record batch at the end of `messages`, which begin with the dictionaries that it needs. */
export interface ArrowSlice {
  readonly name: string;
  readonly opening: Uint8Array;
  readonly messages: readonly Extent[];
  readonly from: number;
  readonly to: number;
}

// pandas and pyarrow compress Feather files unless told otherwise.
compressionRegistry.set(CompressionType.LZ4_FRAME, {
  decode: (bytes) => new Uint8Array(decompressFrameSync(Buffer.from(bytes))),
});
compressionRegistry.set(CompressionType.ZSTD, { decode: (bytes) => new Uint8Array(decompress(bytes)) });

export async function readBatches(slices: readonly ArrowSlice[], names: readonly string[]): Promise<Table> {
  const parts: Table[] = [];
  for (const { name, opening, messages, from, to } of slices) {
    const stream = concatBytes([opening, ...(await Promise.all(messages.map((message) => readLocal(message))))]);
    try {
      const table = tableFromIPC(stream);
      const rows = rowRange(from, to);
      const wanted = new Set(names);
      // Taking rows copies them, which lets go of the other rows and columns of the batch.
      const columns = columnsOf(messages.length > 0 ? table : emptyTable(table.schema))
        .filter(([column]) => wanted.has(column))
        .map(([column, data]) => [column, inUsualLayout(takeData(data, rows))] as const);
      parts.push(tableOf(columns, rows.length));
    } catch (error) {
      throw new Error(`${name} cannot be read as Arrow IPC: ${(error as Error).message}`);
    }
  }
  return joinParts(parts, names);
}
