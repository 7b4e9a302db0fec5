import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../src/cluster/contract.ts';
import { partitionKey } from '../core/contract.ts';
import { scratchFolder } from '../core/scratch.ts';
import { partitionsOn } from '../core/store.ts';
import { columnOf } from '../features/columns/numbers.ts';
import type { CursorOptions, FeedHandle, RowCursor, RowTargets } from './contract.ts';
import { RECORD_COLUMN, type Records, viewRecords } from './layout.ts';
import { Spool } from './spool.ts';
import { Unpacker } from './unpack.ts';

/** Shares of the memory budget: for partitions pinned by cursors, and for the read buffers of spooled partitions. */
const PINNED_SHARE = 0.75;
const WINDOWS_SHARE = 0.125;

let pinnedBytes = 0;

/** Opens a pass over a partition that this executor holds. The cursor outlives the task, until it is closed. */
export async function openCursor(
  context: TaskContext,
  feed: FeedHandle,
  partition: number,
  options: CursorOptions,
): Promise<RowCursor> {
  const store = partitionsOn(context);
  const { words } = feed.layout;
  const { table, unpin } = store.pin(partitionKey(feed.id, partition));
  const values = recordsOf(table, feed);
  const bytes = values.byteLength;
  const pass = { feed, options, rows: table.numRows, firstRow: feed.firstRows[partition] };

  if (pinnedBytes + bytes <= store.budget * PINNED_SHARE) {
    pinnedBytes += bytes;
    return new Cursor(pass, viewRecords(values), undefined, [
      () => {
        pinnedBytes -= bytes;
      },
      unpin,
    ]);
  }
  try {
    const room = (store.budget * WINDOWS_SHARE) / feed.firstRows.length;
    const spool = new Spool(scratchFolder(), values, words, options.order, room);
    return new Cursor(pass, spool.window, spool, [store.reserve(spool.window.uint8.length)]);
  } finally {
    unpin();
  }
}

/** A cursor in stored order over a partition of the feed that the caller already holds. */
export function cursorOver(table: Table, feed: FeedHandle): RowCursor {
  return new Cursor(
    { feed, options: {}, rows: table.numRows, firstRow: 0 },
    viewRecords(recordsOf(table, feed)),
    undefined,
    [],
  );
}

function recordsOf(table: Table, { layout }: FeedHandle): Int32Array {
  return columnOf(table, RECORD_COLUMN).children[0].values.subarray(0, table.numRows * layout.words);
}

interface Pass {
  readonly feed: FeedHandle;
  readonly firstRow: number;
  readonly options: CursorOptions;
  readonly rows: number;
}

class Cursor implements RowCursor {
  readonly #unpacker: Unpacker;
  readonly #order: Uint32Array | undefined;
  readonly #length: number;
  readonly #isWeighted: boolean;
  readonly #firstRow: number;
  readonly #spool: Spool | undefined;
  readonly #releases: (() => void)[];
  #records: Records | undefined;

  constructor(
    { feed, options, rows, firstRow }: Pass,
    records: Records,
    spool: Spool | undefined,
    releases: (() => void)[],
  ) {
    this.#unpacker = new Unpacker(feed.layout, options);
    this.#order = options.order;
    this.#isWeighted = feed.layout.weightAt !== undefined;
    this.#length = options.order?.length ?? rows;
    this.#firstRow = firstRow;
    this.#records = records;
    this.#spool = spool;
    this.#releases = releases;
  }

  read(from: number, count: number, targets: RowTargets, targetRow: number): void {
    const records = this.#records;
    if (!records) throw new Error('The cursor is closed.');
    if (from + count > this.#length)
      throw new RangeError(`Cannot read ${count} rows from position ${from} of ${this.#length}.`);
    const order = this.#order;
    const spool = this.#spool;
    if (targets.copier && !spool) {
      targets.copier.note(records.int32, order, from, count, targetRow);
      if (!this.#isWeighted) targets.weights?.fill(1, targetRow, targetRow + count);
      return;
    }
    for (let i = 0; i < count; i++) {
      const row = order ? order[from + i] : from + i;
      this.#unpacker.copy(records, spool ? spool.seek(from + i) : row, this.#firstRow + row, targets, targetRow + i);
    }
  }

  close(): void {
    if (!this.#records) return;
    this.#records = undefined;
    this.#spool?.close();
    for (const release of this.#releases.splice(0)) release();
  }
}
