/**
 * Compiles expressions into one fused WebAssembly loop over arrays. The tail uses the same vector instructions as the
 * rest, so a result never depends on an array's length, its alignment, or where it was sliced.
 */

import { instantiate } from '../../platform/wasm.ts';
import type { LoopBody, UpdateKernel } from '../arena.ts';
import type { Formula, Operator } from '../expression.ts';

export interface WasmMemory {
  readonly memory: WebAssembly.Memory;
  /** Where a kernel finds the scalars of the call in progress. */
  readonly scalars: Float32Array;
  readonly totals: Float64Array;
}

function repeat(count: number, text: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => text(index)).join('\n');
}

/** WebAssembly text that runs `body` while `$count - $done` is at least `stride`. */
export function whileRemaining(stride: number, body: string): string {
  const enough = `(i32.ge_u (i32.sub (local.get $count) (local.get $done)) (i32.const ${stride}))`;
  return `(if ${enough} (then (loop $next
    ${body}
    (local.set $done (i32.add (local.get $done) (i32.const ${stride})))
    (br_if $next ${enough}))))`;
}

const UNROLL_FACTOR = 4;
const UPPER_PAIR = 'i8x16.shuffle 8 9 10 11 12 13 14 15 8 9 10 11 12 13 14 15';

const INSTRUCTIONS: Record<Exclude<Operator, 'pow'>, string> = {
  add: 'f32x4.add',
  sub: 'f32x4.sub',
  mul: 'f32x4.mul',
  div: 'f32x4.div',
  min: 'f32x4.pmin',
  max: 'f32x4.pmax',
  abs: 'f32x4.abs',
  sqrt: 'f32x4.sqrt',
  less: 'f32x4.lt',
  where: 'v128.bitselect',
  unless: 'v128.andnot',
};

function instruction(operator: Operator, operands: string[]): string {
  if (operator !== 'pow') return `(${INSTRUCTIONS[operator]} ${operands.join(' ')})`;
  const lane = (index: number): string => operands.map((value) => `(f32x4.extract_lane ${index} ${value})`).join(' ');
  const raise = (vector: string, index: number): string =>
    `(f32x4.replace_lane ${index} ${vector} (call $pow ${lane(index)}))`;
  return [0, 1, 2, 3].reduce(raise, operands[0]);
}

/** Writes the loops of one kernel, which share a table of scalars. */
export class LoopWriter<Context> {
  readonly #arena: WasmMemory;
  readonly #scalars: (number | ((context: Context) => number))[] = [];
  #scalarsInLoop = new Set<number>();
  #temporaries = 0;

  constructor(arena: WasmMemory) {
    this.#arena = arena;
  }

  /** WebAssembly text for a function `name(count, ...addresses)` with `arrays` addresses. */
  loop(name: string, arrays: number, body: LoopBody<Context>): string {
    this.#scalarsInLoop = new Set();
    this.#temporaries = 0;
    const sums = body.squares?.length ?? 0;
    const advance = (floats: number): string =>
      repeat(arrays, (index) => `(local.set $a${index} (i32.add (local.get $a${index}) (i32.const ${floats * 4})))`);
    const loops = [
      whileRemaining(UNROLL_FACTOR * 4, this.#unrolledIteration(body) + advance(UNROLL_FACTOR * 4)),
      whileRemaining(4, this.#statements(body, 0, 4).join('\n') + advance(4)),
      whileRemaining(1, this.#statements(body, 0, 1).join('\n') + advance(1)),
    ];
    const scalars = [...this.#scalarsInLoop];
    const scalarAddress = (index: number): string => `(i32.const ${this.#arena.scalars.byteOffset + index * 4})`;
    return `(func ${name} (param $count i32) ${repeat(arrays, (index) => `(param $a${index} i32)`)}
      (local $done i32)
      ${scalars.map((index) => `(local $s${index} v128)`).join(' ')}
      ${repeat(this.#temporaries, (index) => `(local $t${index} v128)`)}
      ${repeat(sums, (index) => `(local $low${index} v128) (local $high${index} v128)`)}
      ${scalars.map((index) => `(local.set $s${index} (v128.load32_splat ${scalarAddress(index)}))`).join('\n')}
      ${loops.join('\n')}
      ${repeat(sums, (index) => this.#addToTotal(index))})`;
  }

  /** Assembles `functions`: loops from this writer, and a `$run` that is one of them or calls them. */
  link(functions: string): UpdateKernel<Context> {
    const run = instantiate(this.#arena.memory, functions);
    const table = this.#arena.scalars;
    const scalars = this.#scalars;
    if (scalars.length > table.length) throw new RangeError(`A kernel can have at most ${table.length} scalars.`);
    return (context, values) => {
      for (let index = 0; index < scalars.length; index++) {
        const source = scalars[index];
        table[index] = typeof source === 'number' ? source : source(context);
      }
      run(...values);
    };
  }

  #unrolledIteration(body: LoopBody<Context>): string {
    // V8 computes a value just before its store. The last store needs the slow root and division, and grouping those at
    // the end of an iteration lets the processor overlap them with the next iteration.
    const unrolled = (chosen: LoopBody<Context>): string => {
      const vectors = Array.from({ length: UNROLL_FACTOR }, (_, vector) => this.#statements(chosen, vector * 16, 4));
      const lastOfEach = vectors.map((statements) => statements.pop());
      return [...vectors.flat(), ...lastOfEach].join('\n');
    };
    if (!body.shortcut) return unrolled(body);
    const { zeroArray } = body.shortcut;
    const bits = repeat(
      UNROLL_FACTOR,
      (vector) => `(v128.load offset=${vector * 16} (local.get $a${zeroArray})) ${vector > 0 ? '(v128.or)' : ''}`,
    );
    return `${bits} (v128.any_true) (if (then ${unrolled(body)}) (else ${unrolled(body.shortcut.body)}))`;
  }

  #statements({ stores, squares = [] }: LoopBody<Context>, offset: number, lanes: 1 | 4): string[] {
    const lines: string[] = [];
    const known = new Map<Formula<Context>, string>();
    const assign = (text: string): string => {
      const local = `$t${this.#temporaries++}`;
      lines.push(`(local.set ${local} ${text})`);
      return `(local.get ${local})`;
    };
    const compute = (expr: Formula<Context>): string => {
      if (typeof expr === 'number') return this.#scalar(expr);
      if (expr.kind === 'scalar') return this.#scalar(expr.at);
      if (expr.kind !== 'array') return assign(instruction(expr.kind, expr.operands.map(read)));
      return assign(`(v128.load${lanes === 1 ? '32_splat' : ''} offset=${offset} (local.get $a${expr.index}))`);
    };
    const read = (expr: Formula<Context>): string => {
      const value = known.get(expr) ?? compute(expr);
      known.set(expr, value);
      return value;
    };

    squares.map(read).forEach((value, index) => {
      const accumulate = (sum: string, pair: string): void => {
        const wide = assign(`(f64x2.promote_low_f32x4 ${pair})`);
        lines.push(`(local.set ${sum} (f64x2.add (local.get ${sum}) (f64x2.mul ${wide} ${wide})))`);
      };
      accumulate(`$low${index}`, lanes === 1 ? `(f32x4.replace_lane 1 ${value} (f32.const 0))` : value);
      if (lanes === 4) accumulate(`$high${index}`, `(${UPPER_PAIR} ${value} ${value})`);
    });
    const store = lanes === 1 ? `v128.store32_lane offset=${offset} 0` : `v128.store offset=${offset}`;
    const writes = [...stores].map(([index, expr]) => `(${store} (local.get $a${index}) ${read(expr)})`);
    return [...lines, ...writes];
  }

  // Constants are read from the table too, because V8 rebuilds a `v128.const` in every iteration of a loop.
  #scalar(source: number | ((context: Context) => number)): string {
    if (!this.#scalars.includes(source)) this.#scalars.push(source);
    const index = this.#scalars.indexOf(source);
    this.#scalarsInLoop.add(index);
    return `(local.get $s${index})`;
  }

  #addToTotal(index: number): string {
    const address = `(i32.const ${this.#arena.totals.byteOffset + index * 8})`;
    const pair = `(f64x2.add (local.get $low${index}) (local.get $high${index}))`;
    const sum = `(f64.add (f64x2.extract_lane 0 ${pair}) (f64x2.extract_lane 1 ${pair}))`;
    return `(f64.store ${address} (f64.add (f64.load ${address}) ${sum}))`;
  }
}

const ENTRY = '(i32.load (i32.add (local.get $index) (i32.shl (local.get $done) (i32.const 2))))';

const rowOf = (table: string, row: string): string =>
  `(i32.add (local.get ${table}) (i32.mul ${row} (i32.shl (local.get $width) (i32.const 2))))`;

const rowOfEach = (tables: number, row: string): string => repeat(tables, (table) => rowOf(`$table${table}`, row));

function entryPoint(tables: number, statements: string): string {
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
  return writer.link(writer.loop('$row', tables + 1, body) + entryPoint(tables, whileRemaining(1, visit)));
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
      entryPoint(tables, whileRemaining(1, visit) + finishIdleRun),
  );
}
