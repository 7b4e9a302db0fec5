import koffi from 'koffi';
import { describe, expect, test } from 'vitest';
import { libc, PAGE_BYTES, PROTECTION } from '../../../src/backends/native/system/libc.ts';
import { Pages } from '../../../src/backends/native/system/memory.ts';
import { load, type Processor } from '../../../src/backends/native/system/processor.ts';
import {
  at,
  bitsOf,
  type JumpCondition,
  JumpTarget,
  Routine,
  type ScalarOp,
  type Source,
  type VectorOp,
  words,
} from '../../../src/backends/native/vector/language.ts';
import { mapLanes, run, seeded } from './harness.ts';
import { CONDITIONS, floatOf, interpret, OPERATIONS, SCALAR_OPERATIONS } from './model.ts';
import { processors } from './processors.ts';
import { writeRandomProgram } from './random-programs.ts';

const PROGRAMS = Number(process.env.RANDOM_PROGRAMS ?? 100);

// All programs work on one page, between two that fault.
const origin = new Pages(3 * PAGE_BYTES).address + PAGE_BYTES;
for (const guard of [origin - PAGE_BYTES, origin + PAGE_BYTES]) libc.mprotect(guard, PAGE_BYTES, PROTECTION.none);
const page = new Int32Array(koffi.view(BigInt(origin), PAGE_BYTES));

/** Runs a routine whose argument is a page of random words, and compares that page with the model's. */
function expectAsModelled(processor: Processor, write: (code: Routine) => void, context = ''): void {
  const random = seeded(1);
  const expected = page.map(() => random() * 2 ** 32);
  page.set(expected);
  const code = new Routine(processor.instructionSet);
  write(code);
  interpret(code, BigInt(origin), new DataView(expected.buffer), origin);
  run(processor, (caller) => caller.call(code, caller.assign(origin)));
  expect(
    page.findIndex((word, place) => word !== expected[place]),
    `the first wrong word ${context}`,
  ).toBe(-1);
}

/** Gives each call the next free place in the page. */
function places(code: Routine, bytes: number) {
  let offset = -bytes;
  return () => {
    offset += bytes;
    return at(code.argument, offset);
  };
}

const UNARY = ['sqrt', 'floor', 'ceil', 'round', 'copy', 'toInt', 'toFloat', 'widenLow', 'widenHigh'];
const TERNARY = ['multiplyAdd', 'multiplyAddDoubles', 'select'];
const GIVES_NAN = ['add', 'sub', 'mul', 'div', 'min', 'max', 'multiplyAdd', 'sqrt', 'floor', 'ceil', 'round'];
const arityOf = (op: string): number => (UNARY.includes(op) ? 1 : TERNARY.includes(op) ? 3 : 2);

const SPECIAL_FLOATS = [0, 1e-40, 2 ** -126, 0.5, 1 - 2 ** -24, 1, 1.5, 2.5, 2 ** 31, 3e38, Infinity, NaN];
const SPECIAL_WORDS = [1, -1, 2 ** 31 - 1, ...SPECIAL_FLOATS.flatMap((float) => [bitsOf(float), bitsOf(-float)])];
const SAMPLES = 2048;

/** Every pair of special values, and then random ones. */
function operandsFor(op: VectorOp): Int32Array[] {
  const random = seeded(2);
  const count = SPECIAL_WORDS.length;
  const operands = Array.from({ length: arityOf(op) }, (_, operand) => {
    if (op === 'multiplyAddDoubles')
      return new Int32Array(new Float64Array(SAMPLES / 2).map(() => (random() - 0.5) / random()).buffer);
    return new Int32Array(SAMPLES).map((_, place) => {
      if (place < count ** 2)
        return SPECIAL_WORDS[[place % count, Math.floor(place / count), (place * 7) % 26][operand]];
      return place % 2 ? random() * 2 ** 32 : bitsOf(20 * random() - 10);
    });
  });
  if (op === 'select') operands[0] = operands[0].map((word) => -(word & 1));
  if (op.startsWith('widen')) operands[0] = operands[0].filter((word) => !Number.isNaN(floatOf(word))).slice(0, 1024);
  return operands;
}

const INTEGERS = [0, 1, -1, 127, 128, -129, 2 ** 31 - 1, 2 ** 31, -(2 ** 31), -(2 ** 31) - 1, 2 ** 47 + 3, -(2 ** 52)];

describe.each(processors)('$instructionSet.name', (processor) => {
  const { lanes } = processor.instructionSet;
  const laneCounts = Array.from({ length: lanes }, (_, lane) => lane + 1);
  const check = (write: (code: Routine) => void, context?: string) => expectAsModelled(processor, write, context);

  describe.each(Object.keys(OPERATIONS) as VectorOp[])('%s', (op) => {
    test('on special and random values', () => {
      const operands = operandsFor(op);
      const actual = mapLanes(processor, (code, ...vectors) => code.apply(op, ...vectors), ...operands);
      const comparable = (word: number): number => (GIVES_NAN.includes(op) ? floatOf(word) : word);
      for (let first = 0; first < actual.length; first += lanes) {
        const [result, ...inputs] = [actual, ...operands].map((all) => [...all.subarray(first, first + lanes)]);
        expect(result.map(comparable), `of ${inputs.join(' and ')}`).toEqual(OPERATIONS[op](...inputs).map(comparable));
      }
    });

    test('with each operand in a register, in memory, constant, or also the result', () => {
      check((code) => {
        const next = places(code, 4 * lanes);
        const inputs = [1.25, 2.5, 3.75].slice(0, arityOf(op)).map((float, operand) => {
          const isTruth = op === 'select' && operand === 0;
          const constant = isTruth ? words(-1, 0, 0) : words(...laneCounts.map((lane) => bitsOf(float * lane)));
          const address = next();
          code.store(address, constant);
          return [code.load(address), address, constant] as const;
        });
        const choices = inputs.reduce<Source[][]>(
          (lists, forms) => lists.flatMap((list) => forms.map((form) => [...list, form])),
          [[]],
        );
        for (const operands of choices) code.store(next(), code.apply(op, ...operands));
        for (const reused of inputs.keys()) {
          const operands = inputs.map(([, address]) => code.load(address));
          code.store(next(), code.applyTo(operands[reused], op, ...operands));
        }
      });
    });
  });

  test('multiplyAdd rounds once', () => {
    // The product is halfway between two floats, and the addend is too small for a double to keep beside it.
    const [a, b, c] = [1 + 2 ** -12, 1 + 2 ** -12, 2 ** -80].map((value) => Float32Array.of(value));
    const [sum] = mapLanes(processor, (code, ...operands) => code.apply('multiplyAdd', ...operands), a, b, c);
    expect(sum).toBe(1 + 2 ** -11 + 2 ** -23);
  });

  test('shifts, swaps and broadcasts', () => {
    check((code) => {
      const next = places(code, 4 * lanes);
      for (const source of [code.load(next()), next()]) {
        for (const count of [0, 1, 23, 31]) {
          code.store(next(), code.counted('shiftLeft', source, count));
          code.store(next(), code.counted('shiftRight', source, count));
        }
        for (let count = 1; count < lanes; count *= 2) code.store(next(), code.counted('swapLanes', source, count));
        code.storeScalar(next(), code.firstLane(source));
      }
      code.store(next(), code.broadcast(at(code.argument, PAGE_BYTES - 4)));
      code.store(next(), code.broadcast(code.loadScalar(next())));
    });
  });

  test.each(laneCounts)('%i lanes move beside the guard pages', (count) => {
    check((code) => {
      const [first, last] = [at(code.argument), at(code.argument, PAGE_BYTES - 4 * count)];
      const results = [
        code.load(first, count),
        code.load(last, count),
        code.gather(at(code.argument, PAGE_BYTES - 4 - 12 * (count - 1)), 12, count),
        code.gather(at(code.argument, 20 * (count - 1)), -20, count),
        code.loadQuads(laneCounts.slice(0, lanes / 4).map((quad) => at(code.argument, PAGE_BYTES + 4 - 20 * quad))),
      ];
      for (const [place, result] of results.entries()) code.store(at(code.argument, 1024 + 64 * place), result);
      for (const to of [first, last, at(code.argument, 2052)]) code.store(to, at(code.argument, 512), count);
    });
  });

  test('addresses take any register and displacement', () => {
    check((code) => {
      const next = places(code, 4 * lanes);
      const offsets = [0, 4, 127, 128, -128, -129, 64 * 127, 64 * 128, -64 * 128, -64 * 129, 2 ** 31 - 1, -(2 ** 31)];
      const bases = offsets.map((offset) => code.scalar('sub', code.argument, offset - 4000));
      for (const [place, base] of bases.entries()) {
        code.store(next(), code.load(at(base, offsets[place])));
        code.store(next(), code.broadcast(at(base, offsets[place])));
        code.store(next(), code.load(at(code.assign(offsets[place]), 0, base)));
      }
    });
  });

  test('an offset may pass 32 bits', () => {
    check((code) => {
      const next = places(code, 4 * lanes);
      for (const offset of [2 ** 31, -(2 ** 31) - 4, 2 ** 40]) {
        const far = at(code.scalar('sub', code.argument, offset - 4000), offset);
        code.store(next(), code.apply('xor', code.load(far, 3), far));
        code.store(far, code.gather(far, -8), 7);
      }
    });
  });

  test('a gather refuses a stride that its 32-bit offsets cannot reach', () => {
    const code = new Routine(processor.instructionSet);
    expect(() => code.gather(at(code.argument), 2 ** 30, 3)).toThrow(RangeError);
  });

  test.each(Object.keys(SCALAR_OPERATIONS) as ScalarOp[])('scalar %s', (op) => {
    check((code) => {
      const next = places(code, 8);
      for (const left of INTEGERS) {
        for (const right of op === 'shiftRight' ? [0, 1, 24, 63] : INTEGERS) {
          code.storeScalar(next(), code.scalar(op, code.assign(left), right));
          if (op === 'shiftRight') continue;
          const out = code.assign(right);
          code.storeScalar(next(), code.scalar(op, code.assign(left), out, out));
        }
      }
    });
  });

  test.each(Object.keys(CONDITIONS) as JumpCondition[])('a branch when %s', (when) => {
    check((code) => {
      const next = places(code, 4);
      for (const left of INTEGERS) {
        for (const right of INTEGERS.flatMap((value) => [value, code.assign(value)])) {
          code.unless(code.assign(left), when, right, () => code.storeScalar(next(), 0, 'int32'));
        }
      }
    });
  });

  test('branchIfZero sees every lane', () => {
    check((code) => {
      for (let set = 0; set <= lanes; set++) {
        const end = new JumpTarget();
        const value = code.inRegister(words(...laneCounts.map((_, lane) => (lane === set ? 1 << (2 * lane + 1) : 0))));
        code.emit({ is: 'branchIfZero', value, to: end });
        code.storeScalar(at(code.argument, 8 * set), 1);
        code.mark(end);
      }
    });
  });

  test('a value lives through loops that overlap without nesting', () => {
    check((code) => {
      const [step, left] = [code.assign(7), code.assign(6)];
      const [first, second, end] = [code.mark(), new JumpTarget(), new JumpTarget()];
      code.storeScalar(at(code.argument), code.scalar('add', code.loadScalar(at(code.argument)), step));
      code.mark(second);
      code.advance(left, -1);
      code.branch(left, 'less', 0, end);
      code.branch(left, 'equal', 2, first);
      const others = INTEGERS.map((value) => code.assign(value));
      for (const other of others) code.storeScalar(at(code.argument, 8), other);
      code.jump(second);
      code.mark(end);
    });
  });

  test('a frame may span pages', () => {
    check((code) => {
      const values = Array.from({ length: 400 }, (_, place) => code.load(at(code.argument, 4 * place)));
      code.store(
        at(code.argument),
        values.reduce((sum, value) => code.apply('addInt', sum, value)),
      );
    });
  });

  test('the clock advances, and other values outlive a reading', () => {
    run(processor, (code) => {
      const base = code.assign(origin);
      const start = code.clock();
      code.emit({ is: 'prefetch', from: at(base, -64) });
      code.repeat(1000, () => code.emit({ is: 'pause' }));
      code.storeScalar(at(base), code.scalar('sub', code.clock(), start));
    });
    expect(new BigInt64Array(page.buffer)[0]).toBeGreaterThan(0n);
  });

  test('a call by address reaches the code that is there now', () => {
    for (const value of [1, 2, 3]) {
      const callee = new Routine(processor.instructionSet);
      callee.storeScalar(at(callee.argument), value, 'int32');
      const loaded = load(processor, [callee]);
      run(processor, (code) => code.call(code.assign(loaded.addressOf(callee)), code.assign(origin)));
      loaded.free();
      expect(page[0]).toBe(value);
    }
  });

  test('random programs do what the model does', () => {
    for (let seed = 0; seed < PROGRAMS; seed++)
      check((code) => writeRandomProgram(code, seeded(seed)), `of seed ${seed}`);
  });
});
