import type { Table } from 'apache-arrow';
import type { Driver } from '../../src/cluster/contract.ts';
import { decodeTable, encodeTable } from '../arrow/ipc.ts';
import { checkRowSizes } from '../arrow/size.ts';
import { tableBytes } from '../arrow/table.ts';
import { sliceRows } from '../arrow/take.ts';
import { Lineage } from '../core/lineage.ts';
import { defaultPartitions, evenRanges } from '../core/partitioning.ts';
import { builder } from '../core/remote.ts';

export const receivePartition = builder<Uint8Array>('receivePartition', (_, bytes) => decodeTable(bytes));

/** The driver keeps a copy of the rows: lost partitions are sent again, and the caller may reuse its arrays. */
export function fromTable(driver: Driver, table: Table, partitions?: number): Promise<Lineage> {
  checkRowSizes(table);
  const ranges = evenRanges(table.numRows, partitions ?? defaultPartitions(table.numRows, tableBytes(table)));
  const encoded = ranges.map(([from, to]) => encodeTable(sliceRows(table, from, to)));
  return Lineage.build(driver, {
    partitions: encoded.length,
    build: receivePartition.on(driver, (partition) => encoded[partition]),
  });
}
