/** The instructions on general registers, flags and the stack. */
import type { Decoded, Operand } from './decode.ts';
import type { Memory, Step } from './state.ts';
import * as state from './state.ts';

// Vitest makes each use of an import a call to a getter, which is too slow for these loops.
const { Cursor, cpu, halves, integerIn, RAX, RDX, RSP, SPARE_SCALAR, setFloatMode, setInteger, wholes } = state;

const top = new Cursor();
const comparison = { isEqual: false, isLess: false, isBelow: false };

function pushFrom(scalar: number): void {
  setInteger(RSP, integerIn(RSP) - 8);
  const place = top.seek(integerIn(RSP));
  top.view.setBigInt64(place, wholes[scalar], true);
}

function popTo(scalar: number): void {
  const place = top.seek(integerIn(RSP));
  setInteger(RSP, integerIn(RSP) + 8);
  wholes[scalar] = top.view.getBigInt64(place, true);
}

export function push(value: number): void {
  setInteger(SPARE_SCALAR, value);
  pushFrom(SPARE_SCALAR);
}

export function pop(): number {
  popTo(SPARE_SCALAR);
  return integerIn(SPARE_SCALAR);
}

function flags(): typeof comparison {
  if (!cpu.flags) throw new Error('The emulator knows the flags only after a comparison.');
  return cpu.flags;
}

const CONDITIONS: Readonly<Record<string, () => boolean>> = {
  Jmp: () => true,
  Je: () => flags().isEqual,
  Jne: () => !flags().isEqual,
  Jl: () => flags().isLess,
  Jge: () => !flags().isLess,
  Jg: () => !flags().isLess && !flags().isEqual,
  Jle: () => flags().isLess || flags().isEqual,
  Jb: () => flags().isBelow,
  Jae: () => !flags().isBelow,
};

export const jumpCondition = (mnemonic: string): (() => boolean) | undefined => CONDITIONS[mnemonic];

/** The halves of the value last read. Handing them over here spares a BigInt for each operand. */
let [low, high] = [0, 0];

/** An operand of 32 bits is extended with zeros. */
function reader(operand: Operand): Step {
  if (operand.kind === 'immediate') {
    const [lowBits, highBits] = [operand.value, operand.value >> 32n].map((bits) => Number(BigInt.asIntN(32, bits)));
    return () => {
      low = lowBits;
      high = highBits;
    };
  }
  if (operand.kind === 'scalar') {
    const { number, bytes } = operand;
    return () => {
      low = halves[2 * number];
      high = bytes === 8 ? halves[2 * number + 1] : 0;
    };
  }
  const memory = wordOrTwo(operand);
  return () => {
    const place = memory.locate();
    low = memory.view.getInt32(place, true);
    high = memory.bytes === 8 ? memory.view.getInt32(place + 4, true) : 0;
  };
}

/** A write of 32 bits clears the rest of a register, and leaves the rest of memory alone. */
function writer(operand: Operand): (lowBits: number, highBits: number) => void {
  if (operand.kind === 'scalar') {
    const { number, bytes } = operand;
    return (lowBits, highBits) => {
      halves[2 * number] = lowBits;
      halves[2 * number + 1] = bytes === 8 ? highBits : 0;
    };
  }
  const memory = wordOrTwo(operand);
  return (lowBits, highBits) => {
    const place = memory.locate();
    memory.view.setInt32(place, lowBits, true);
    if (memory.bytes === 8) memory.view.setInt32(place + 4, highBits, true);
  };
}

function wordOrTwo(operand: Operand): Memory {
  if (operand.kind === 'memory' && (operand.bytes === 4 || operand.bytes === 8)) return operand;
  throw new Error(`The emulator cannot take this ${operand.kind} as an integer.`);
}

function moving(to: Operand, from: Operand): Step {
  const [read, write] = [reader(from), writer(to)];
  return () => {
    read();
    write(low, high);
  };
}

function adding(to: Operand, from: Operand, sign: 1 | -1): Step {
  const [readLeft, readRight, write] = [reader(to), reader(from), writer(to)];
  return () => {
    readLeft();
    const leftLow = low;
    const leftHigh = high;
    readRight();
    const sum = (leftLow >>> 0) + sign * (low >>> 0);
    write(sum | 0, (leftHigh + sign * high + Math.floor(sum / 2 ** 32)) | 0);
    cpu.flags = undefined;
  };
}

/** For the rarer operations, which can afford BigInts. With three operands, the first is only written. */
function computing(operands: readonly Operand[], compute: (left: bigint, right: bigint) => bigint): Step {
  const [readLeft, readRight] = operands.slice(-2).map(reader);
  const write = writer(operands[0]);
  const whole = (read: Step): bigint => {
    read();
    halves[2 * SPARE_SCALAR] = low;
    halves[2 * SPARE_SCALAR + 1] = high;
    return wholes[SPARE_SCALAR];
  };
  return () => {
    wholes[SPARE_SCALAR] = compute(whole(readLeft), whole(readRight));
    write(halves[2 * SPARE_SCALAR], halves[2 * SPARE_SCALAR + 1]);
    cpu.flags = undefined;
  };
}

function comparing(left: Operand, right: Operand): Step {
  const [readLeft, readRight] = [reader(left), reader(right)];
  return () => {
    readLeft();
    const leftLow = low;
    const leftHigh = high;
    readRight();
    const isLowBelow = leftLow >>> 0 < low >>> 0;
    comparison.isEqual = leftHigh === high && leftLow === low;
    comparison.isLess = leftHigh === high ? isLowBelow : leftHigh < high;
    comparison.isBelow = leftHigh === high ? isLowBelow : leftHigh >>> 0 < high >>> 0;
    cpu.flags = comparison;
  };
}

function movingIf(condition: () => boolean, to: Operand, from: Operand): Step {
  const move = moving(to, from);
  return () => {
    if (condition()) move();
  };
}

/** The instructions that the emulator knows only with a first operand of 64 bits. */
function wideStep({ mnemonic, operands }: Decoded): Step | undefined {
  const [first, second] = operands;
  switch (mnemonic) {
    case 'Add':
      return adding(first, second, 1);
    case 'Sub':
      return adding(first, second, -1);
    case 'Imul':
      return second && computing(operands, (left, right) => left * right);
    case 'And':
      return computing(operands, (left, right) => left & right);
    case 'Tzcnt':
      return computing(operands, (_, bits) => BigInt(BigInt.asUintN(64, bits & -bits).toString(2).length - 1));
    case 'Sar':
      return computing(operands, (left, right) => left >> (right & 63n));
    case 'Shl':
      return computing(operands, (left, right) => left << (right & 63n));
    case 'Cmp':
      return comparing(first, second);
    case 'Cmovg':
      return movingIf(CONDITIONS.Jg, first, second);
    case 'Cmovl':
      return movingIf(CONDITIONS.Jl, first, second);
    case 'Movsxd': {
      const [read, write] = [reader(second), writer(first)];
      return () => {
        read();
        write(low, low >> 31);
      };
    }
  }
  if (first.kind !== 'scalar') return undefined;
  if (mnemonic === 'Lea') return () => setInteger(first.number, (second as Memory).address());
  if (mnemonic === 'Push') return () => pushFrom(first.number);
  return mnemonic === 'Pop' ? () => popTo(first.number) : undefined;
}

export function scalarStep(instruction: Decoded): Step | undefined {
  const [first, second] = instruction.operands;
  switch (instruction.mnemonic) {
    case 'Mov':
      return moving(first, second);
    case 'Xadd': {
      if (first.kind !== 'memory') return undefined;
      const [readOld, add, writeOld] = [reader(first), adding(first, second, 1), writer(second)];
      return () => {
        readOld();
        const old = [low, high] as const;
        add();
        writeOld(...old);
      };
    }
    case 'Rdtsc':
      return () => {
        const ticks = process.hrtime.bigint();
        wholes[RAX] = BigInt.asUintN(32, ticks);
        wholes[RDX] = ticks >> 32n;
      };
    case 'Vstmxcsr': {
      const write = writer(first);
      return () => write(cpu.floatMode, 0);
    }
    case 'Vldmxcsr': {
      const read = reader(first);
      return () => {
        read();
        setFloatMode(low);
      };
    }
    case 'Pause':
    case 'Prefetcht0':
      return () => {};
  }
  return first && 'bytes' in first && first.bytes === 8 ? wideStep(instruction) : undefined;
}
