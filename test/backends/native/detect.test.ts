import { afterEach, expect, test, vi } from 'vitest';
import { chooseProcessor, detectProcessor } from '../../../src/backends/native/detect.ts';
import { libc } from '../../../src/backends/native/system/libc.ts';
import type { Processor } from '../../../src/backends/native/system/processor.ts';
import type { Instruction, InstructionSet } from '../../../src/backends/native/vector/language.ts';
import { processors, realProcessors } from './processors.ts';

const [narrow, wide] = processors;
const AVX2 = ['avx2', 'fma'];
const AVX512 = [...AVX2, 'avx512f', 'avx512dq', 'avx512vl'];

function choose(flags: string[], offered = wide): Processor {
  return chooseProcessor(new Set(flags), (set) => (set === narrow.instructionSet ? narrow : offered));
}

/** AVX-512, with each instruction spoiled before it is rendered. */
function faulty(spoil: (instruction: Instruction) => void): Processor {
  const render: InstructionSet['render'] = (routines) => {
    for (const { instructions } of routines) instructions.forEach(spoil);
    return wide.instructionSet.render(routines);
  };
  return { ...wide, instructionSet: { ...wide.instructionSet, render } };
}

const changing = (match: object, change: object) => (instruction: Instruction) => {
  if (Object.entries(match).every(([key, value]) => instruction[key] === value)) Object.assign(instruction, change);
};

afterEach(() => vi.restoreAllMocks());

test('this machine gets its best real processor, once', () => {
  expect(detectProcessor().instructionSet).toBe(realProcessors.at(-1)?.instructionSet);
  expect(detectProcessor()).toBe(detectProcessor());
});

test('AVX-512 is chosen without a warning when it has all its parts and agrees with AVX2', () => {
  const warn = vi.spyOn(console, 'warn');
  expect(choose(AVX512)).toBe(wide);
  expect(choose(AVX2)).toBe(narrow);
  expect(choose([...AVX2, 'avx512f'])).toBe(narrow);
  expect(warn).not.toHaveBeenCalled();
});

test.each([
  ['a matrix product', changing({ is: 'scalar', right: 4 }, { right: 8 })],
  ['the exponential', changing({ op: 'shiftLeft' }, { count: 22 })],
  ['comparisons', changing({ op: 'greaterInt' }, { op: 'equalInt' })],
  ['partial vectors', changing({ is: 'load', lanes: 9 }, { lanes: 16 })],
  ['partial vectors', changing({ is: 'store', lanes: 11 }, { lanes: 12 })],
  ['a gather', changing({ is: 'gather' }, { stride: 24 })],
  ['a transposition', changing({ op: 'zipHigh' }, { op: 'zipLow' })],
  ['a sum across lanes', changing({ op: 'swapLanes', count: 8 }, { count: 4 })],
])('a fault in %s gives a warning and AVX2', (kernel, spoil) => {
  const warn = vi.spyOn(console, 'warn').mockImplementation(() => {});
  expect(choose(AVX512, faulty(spoil))).toBe(narrow);
  expect(warn.mock.calls).toEqual([[expect.stringContaining(`shardfit: AVX-512 and AVX2 disagree on ${kernel},`)]]);
});

test('a refusal gives its cause', () => {
  expect(() => choose(['avx2'])).toThrow(/^the processor lacks AVX2 with FMA$/);
  vi.spyOn(libc, 'mprotect').mockReturnValue(-1);
  expect(() => choose(AVX2)).toThrow(/^the system denies executable memory/);
});
