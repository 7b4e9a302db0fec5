/**
 * Runs AVX-512 code on a processor that lacks it. It decodes the very bytes that a real one would run, works on the
 * process's own memory, and throws on any instruction that it does not know. It has one thread.
 */
import type { Processor } from '../../../src/backends/native/system/processor.ts';
import { avx512 } from '../../../src/backends/native/x86/avx512.ts';
import { type Decoded, decodeRoutine } from './emulator/decode.ts';
import { jumpCondition, pop, push, scalarStep } from './emulator/scalars.ts';
import { bytesAt, CALLEE_SAVED, cpu, integerIn, RDI, RSP, reset, type Step, setInteger } from './emulator/state.ts';
import { vectorStep } from './emulator/vectors.ts';

const PAGE_BYTES = 4096;
const MOST_ROUTINES = 4096;
const RETURNED = -1;

interface Translation {
  readonly steps: readonly Step[];
  readonly bytes: Uint8Array;
  /** Code can be replaced only between entries, so one look at its bytes is enough for each. */
  checkedAtEntry: number;
}

const translations = new Map<number, Translation>();
let entries = 0;
/** The place of the next step in the running routine. */
let next = 0;

/** Stops at the first page that differs, since shorter code may have been mapped here, with nothing after it. */
function isStillAt(address: number, bytes: Uint8Array): boolean {
  for (let from = 0, to = 0; from < bytes.length; from = to) {
    to = Math.min(bytes.length, from + PAGE_BYTES - ((address + from) % PAGE_BYTES));
    if (Buffer.compare(bytesAt(address + from, to - from), bytes.subarray(from, to)) !== 0) return false;
  }
  return true;
}

function controlStep(instruction: Decoded, places: ReadonlyMap<number, number>): Step | undefined {
  const { mnemonic, operands, end } = instruction;
  const [target] = operands;
  if (mnemonic === 'Ret') {
    return () => {
      next = RETURNED;
    };
  }
  if (mnemonic === 'Call' && target.kind === 'target') return () => call(target.value, end);
  if (mnemonic === 'Call' && target.kind === 'scalar') return () => call(integerIn(target.number), end);
  const isTaken = jumpCondition(mnemonic);
  const place = target?.kind === 'target' ? places.get(target.value) : undefined;
  if (!isTaken || place === undefined) return undefined;
  return () => {
    if (isTaken()) next = place;
  };
}

function translate(address: number): Translation {
  const instructions = decodeRoutine(address);
  const places = new Map(instructions.map(({ start }, place) => [start, place]));
  const steps = instructions.map((instruction) => {
    const step = vectorStep(instruction) ?? scalarStep(instruction) ?? controlStep(instruction, places);
    if (!step) throw new Error(`The emulator cannot run ${instruction.code}.`);
    return step;
  });
  const bytes = bytesAt(address, instructions[instructions.length - 1].end - address).slice();
  return { steps, bytes, checkedAtEntry: entries };
}

function stepsAt(address: number): readonly Step[] {
  let known = translations.get(address);
  if (!known || (known.checkedAtEntry !== entries && !isStillAt(address, known.bytes))) {
    if (translations.size >= MOST_ROUTINES) translations.clear();
    known = translate(address);
    translations.set(address, known);
  }
  known.checkedAtEntry = entries;
  return known.steps;
}

function call(address: number, returnAddress: number): void {
  const steps = stepsAt(address);
  const resumeAt = next;
  push(returnAddress);
  for (next = 0; next !== RETURNED; ) steps[next++]();
  if (pop() !== returnAddress) throw new Error('A routine returned to another place than it was called from.');
  next = resumeAt;
}

const preserved = (): string => String([...[RSP, ...CALLEE_SAVED].map(integerIn), cpu.floatMode]);

export const emulatedAvx512: Processor = {
  instructionSet: avx512,
  functionAt: (address) => (argument) => {
    entries++;
    reset();
    setInteger(RDI, argument);
    const before = preserved();
    call(address, 1);
    if (preserved() !== before) throw new Error('A routine changed registers that belong to its caller.');
  },
};
