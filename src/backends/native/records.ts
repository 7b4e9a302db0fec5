/** Assembles a batch from stored records. Each thread copies the rows that it is about to run. */

import { CACHE_LINE_BYTES } from '../../platform/cache-line.ts';
import type { RecordCopier, RecordField } from '../contract.ts';
import { addressOf } from './system/libc.ts';
import { alignedArray, setInteger } from './system/memory.ts';
import { load } from './system/processor.ts';
import { shareOf, type Threads } from './system/threads.ts';
import { type Address, after, at, bitsOf, Routine, type Scalar } from './vector/language.ts';

/** Shuffled records come from main memory, so their first cache lines are prefetched this many rows ahead. */
const ROWS_AHEAD = 6;
const MAX_LINES_AHEAD = 16;
const UNROLLED_VECTORS = 4;

/** Calls `body` for each vector of `count` values, with a function that moves an address to that vector. */
function eachVector(
  code: Routine,
  count: number,
  body: (shift: (address: Address) => Address, lanes: number) => void,
): void {
  const index = code.assign(0);
  const piece = (values: number): void => {
    for (let done = 0; done < values; done += code.lanes) {
      body((address) => ({ ...after(address, 4 * done), index }), Math.min(code.lanes, values - done));
    }
  };
  const iteration = UNROLLED_VECTORS * code.lanes;
  code.repeat(Math.floor(count / iteration), () => {
    piece(iteration);
    code.advance(index, 4 * iteration);
  });
  piece(count % iteration);
}

function copyField(code: Routine, record: Scalar, row: Scalar, field: RecordField): void {
  const { width, stored, hot, storage, target } = field;
  const dtype = target instanceof Int32Array ? 'int32' : 'float32';
  const from = at(record, 4 * field.at);
  const to = at(code.scalar('add', code.scalar('mul', row, 4 * width), addressOf(target)));
  eachVector(code, stored, (shift, lanes) => {
    const values = code.load(shift(from), lanes);
    const converted = storage === dtype ? values : code.apply(dtype === 'int32' ? 'toInt' : 'toFloat', values);
    code.store(shift(to), converted, lanes);
  });
  if (hot === 0) return;
  const zeros = code.inRegister(0);
  eachVector(code, width - stored, (shift, lanes) => code.store(shift(after(to, 4 * stored)), zeros, lanes));
  const [one, next] = [code.assign(dtype === 'int32' ? 1 : bitsOf(1)), code.assign(record)];
  code.repeat(hot, () => {
    const place = code.loadScalar(at(next, 4 * (field.at + stored)), 'int32');
    code.unless(place, 'notBelow', width, () =>
      code.storeScalar({ ...to, index: code.scalar('mul', place, 4) }, one, 'int32'),
    );
    code.advance(next, 4);
  });
}

export function openCopier(
  threads: Threads,
  words: number,
  fields: readonly RecordField[],
  maxRows: number,
): RecordCopier & { free(): void } {
  // The number of rows, then the address of each row's record, or 0 for a row that is already in the batch.
  const list = alignedArray(Int32Array, 2 * (1 + maxRows + ROWS_AHEAD));
  const code = new Routine(threads.processor.instructionSet);
  const start = code.assign(addressOf(list));
  const [row, end] = shareOf(code, code.loadScalar(at(start)));
  code.repeat(code.scalar('sub', end, row), () => {
    const entry = at(start, 8, code.scalar('mul', row, 8));
    const coming = code.loadScalar(after(entry, 8 * ROWS_AHEAD));
    for (let line = 0; line < Math.min(MAX_LINES_AHEAD, (4 * (words - 1)) / CACHE_LINE_BYTES + 1); line++) {
      code.emit({ is: 'prefetch', from: at(coming, Math.min(CACHE_LINE_BYTES * line, 4 * (words - 1))) });
    }
    const record = code.loadScalar(entry);
    code.unless(record, 'equal', 0, () => {
      for (const field of fields) copyField(code, record, row, field);
    });
    code.advance(row, 1);
  });
  const loaded = load(threads.processor, [code]);
  const entry = loaded.addressOf(code);
  return {
    note(records, order, from, count, targetRow) {
      const first = addressOf(records);
      if (targetRow + count > maxRows)
        throw new RangeError(`A batch has room for ${maxRows} rows, not ${targetRow + count}.`);
      for (let index = 0; index < count; index++) {
        const record = order ? order[from + index] : from + index;
        setInteger(list, 1 + targetRow + index, first + 4 * words * record);
      }
    },
    copy(rows) {
      list[0] = rows;
      threads.run(entry);
      list.fill(0, 2, 2 + 2 * rows);
    },
    free: () => loaded.free(),
  };
}
