/** The loops of the update. Each gets its counts and addresses as scalars, and does the running thread's share. */
import type { LoopBody } from '../../../optim/arena.ts';
import { add, array } from '../../../optim/expression.ts';
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { shareOf } from '../system/threads.ts';
import { at, JumpTarget, type Routine, type Scalar, type Vector, words } from '../vector/language.ts';
import type { Sweeper } from './sweep.ts';

/** Threads' shares start on cache-line boundaries. */
const LINE_BITS = Math.log2(CACHE_LINE_FLOATS);

function times(code: Routine, a: Scalar, b: Scalar | number): Scalar {
  return code.scalar('mul', a, b);
}

function entryOf(code: Routine, list: Scalar, place: Scalar): Scalar {
  return code.loadScalar(at(list, 0, times(code, place, 4)), 'int32');
}

/** Runs `body` with `place` going from `from` up to `to`. */
function eachPlace(code: Routine, [from, to]: readonly Scalar[], body: (place: Scalar) => void): void {
  const place = code.assign(from);
  code.repeat(code.scalar('sub', to, from), () => {
    body(place);
    code.advance(place, 1);
  });
}

/** Sweeps one row of the tables together with one of the packed rows. */
function sweepRow<Context>(
  code: Routine,
  sweeper: Sweeper<Context>,
  body: LoopBody<Context>,
  [width, ...arrays]: readonly Scalar[],
  row: Scalar,
  packedRow: Scalar,
): void {
  const rowBytes = times(code, width, 4);
  const distance = times(code, code.scalar('sub', packedRow, row), rowBytes);
  const packed = code.scalar('add', distance, arrays[arrays.length - 1]);
  sweeper.sweep(body, arrays.with(-1, packed), times(code, row, rowBytes), code.assign(width));
}

export function denseLoop<Context>(
  code: Routine,
  sweeper: Sweeper<Context>,
  [count, ...arrays]: readonly Scalar[],
  body: LoopBody<Context>,
): void {
  const lines = code.scalar('shiftRight', code.scalar('add', count, CACHE_LINE_FLOATS - 1), LINE_BITS);
  const [from, to] = shareOf(code, lines).map((line) =>
    code.scalar('min', times(code, line, CACHE_LINE_FLOATS), count),
  );
  sweeper.sweep(body, arrays, times(code, from, 4), code.scalar('sub', to, from));
}

export function listedRowsLoop<Context>(
  code: Routine,
  sweeper: Sweeper<Context>,
  [count, index, ...rows]: readonly Scalar[],
  body: LoopBody<Context>,
): void {
  eachPlace(code, shareOf(code, count), (place) =>
    sweepRow(code, sweeper, body, rows, entryOf(code, index, place), place),
  );
}

export function everyRowLoop<Context>(
  code: Routine,
  sweeper: Sweeper<Context>,
  [count, index, ...rows]: readonly Scalar[],
  body: LoopBody<Context>,
  idle: LoopBody<Context>,
): void {
  const [width, ...arrays] = rows;
  const [row, end] = shareOf(code, count);
  const [found, done] = [new JumpTarget(), new JumpTarget()];
  const nextRun = code.mark();
  const firstIdle = code.assign(row);
  const search = code.mark();
  code.branch(row, 'notLess', end, found);
  code.branch(entryOf(code, index, row), 'notLess', 0, found);
  code.advance(row, 1);
  code.jump(search);
  code.mark(found);
  const idleValues = times(code, code.scalar('sub', row, firstIdle), width);
  sweeper.sweep(idle, arrays.slice(0, -1), times(code, times(code, firstIdle, width), 4), idleValues);
  code.branch(row, 'notLess', end, done);
  sweepRow(code, sweeper, body, rows, row, entryOf(code, index, row));
  code.advance(row, 1);
  code.jump(nextRun);
  code.mark(done);
}

const ZERO: LoopBody<undefined> = { stores: new Map([[0, 0]]) };
const ACCUMULATE: LoopBody<undefined> = { stores: new Map([[0, add(array(0), array(1))]]) };

/** Each thread computes the sums of the rows that it will update, so that they are in its cache by then. */
export function addRowsLoop(code: Routine, sweeper: Sweeper<undefined>, values: readonly Scalar[]): void {
  const [count, ids, firstRow, rows, rowOfSum, sumOfRow, firstNewSum, sumCount, width, sums, added] = values;
  const [from, to] = shareOf(code, rows);
  const owned = code.scalar('sub', to, from);
  const ifOwn = (row: Scalar, body: () => void): void =>
    code.unless(code.scalar('sub', row, from), 'notBelow', owned, body);
  eachPlace(code, [firstNewSum, sumCount], (sum) =>
    ifOwn(entryOf(code, rowOfSum, sum), () =>
      sweeper.sweep(ZERO, [sums], times(code, times(code, sum, width), 4), code.assign(width)),
    ),
  );
  eachPlace(code, [code.assign(0), count], (place) => {
    const row = code.scalar('sub', entryOf(code, ids, place), firstRow);
    ifOwn(row, () => sweepRow(code, sweeper, ACCUMULATE, [width, sums, added], entryOf(code, sumOfRow, row), place));
  });
}

/** Runs `body` on the thread's share of `count` values, a vector at a time and then singly, advancing two pointers. */
function convert(
  code: Routine,
  [count, ...pointers]: readonly Scalar[],
  bytesEach: readonly number[],
  body: (lanes: number) => void,
): void {
  const [from, to] = shareOf(code, count);
  const left = code.scalar('sub', to, from);
  for (const [index, pointer] of pointers.entries()) code.advance(pointer, times(code, from, bytesEach[index]));
  for (const lanes of [code.lanes, 1]) {
    code.whileAtLeast(left, lanes, () => {
      body(lanes);
      for (const [index, pointer] of pointers.entries()) code.advance(pointer, lanes * bytesEach[index]);
    });
  }
}

/** The result is in each lane's low half. A NaN is made canonical first, or the carry could turn it into a number. */
function roundToBfloat16(code: Routine, x: Vector): Vector {
  const bits = code.apply('select', code.apply('equal', x, x), x, words(0x7fc00000));
  const odd = code.apply('and', code.counted('shiftRight', bits, 16), words(1));
  return code.counted('shiftRight', code.apply('addInt', code.apply('addInt', bits, words(0x7fff)), odd), 16);
}

/** `values` are the number of pairs, the bfloat16 target's address and the float32 source's. */
export function narrowingLoop(code: Routine, values: readonly Scalar[]): void {
  const [, halves, floats] = values;
  convert(code, values, [4, 8], (lanes) => {
    const [low, high] = [0, 4].map((offset) => roundToBfloat16(code, code.gather(at(floats, offset), 8, lanes)));
    code.store(at(halves), code.apply('or', low, code.counted('shiftLeft', high, 16)), lanes);
  });
}

/** `values` are the count, and the addresses of the bfloat16 source and the target. Reads one value past the count. */
export function wideningLoop(code: Routine, values: readonly Scalar[]): void {
  const [, halves, floats] = values;
  convert(code, values, [2, 4], (lanes) =>
    code.store(at(floats), code.counted('shiftLeft', code.gather(at(halves), 2, lanes), 16), lanes),
  );
}
