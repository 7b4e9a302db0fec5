import type { LoopBody, UpdateKernel } from '../arena.ts';
import { LoopWriter } from './loops.ts';
import { repeat, type WasmMemory, whileRemaining } from './module.ts';

const ENTRY = '(i32.load (i32.add (local.get $index) (i32.shl (local.get $done) (i32.const 2))))';

const rowOf = (table: string, row: string): string =>
  `(i32.add (local.get ${table}) (i32.mul ${row} (i32.shl (local.get $width) (i32.const 2))))`;

const rowOfEach = (tables: number, row: string): string => repeat(tables, (table) => rowOf(`$table${table}`, row));

function driver(tables: number, statements: string): string {
  return `(func $run (param $count i32) (param $index i32) (param $width i32)
    ${repeat(tables, (table) => `(param $table${table} i32)`)} (param $packed i32)
    (local $done i32) (local $entry i32) (local $idleFrom i32)
    ${statements})`;
}

/** See `Arena.listedRowsKernel`. Here an entry of `index` may also be -1, which skips its row. */
export function listedRowsKernel<Context>(
  arena: WasmMemory,
  tables: number,
  body: LoopBody<Context>,
): UpdateKernel<Context> {
  const writer = new LoopWriter<Context>(arena);
  const visit = `(if (i32.ge_s (local.tee $entry ${ENTRY}) (i32.const 0)) (then
    (call $row (local.get $width) ${rowOfEach(tables, '(local.get $entry)')} ${rowOf('$packed', '(local.get $done)')})))`;
  return writer.link(writer.loop('$row', tables + 1, body) + driver(tables, whileRemaining(1, visit)));
}

/** See `Arena.everyRowKernel`. Consecutive idle rows are processed in one call. */
export function everyRowKernel<Context>(
  arena: WasmMemory,
  tables: number,
  body: LoopBody<Context>,
  idle: LoopBody<Context>,
): UpdateKernel<Context> {
  const writer = new LoopWriter<Context>(arena);
  const finishIdleRun = `(if (i32.ne (local.get $done) (local.get $idleFrom)) (then
    (call $idle (i32.mul (i32.sub (local.get $done) (local.get $idleFrom)) (local.get $width))
      ${rowOfEach(tables, '(local.get $idleFrom)')})))`;
  const visit = `(if (i32.ge_s (local.tee $entry ${ENTRY}) (i32.const 0)) (then
    ${finishIdleRun}
    (call $row (local.get $width) ${rowOfEach(tables, '(local.get $done)')} ${rowOf('$packed', '(local.get $entry)')})
    (local.set $idleFrom (i32.add (local.get $done) (i32.const 1)))))`;
  return writer.link(
    writer.loop('$row', tables + 1, body) +
      writer.loop('$idle', tables, idle) +
      driver(tables, whileRemaining(1, visit) + finishIdleRun),
  );
}
