/** Register allocation by linear scan. Where registers run out, the value that is used least lives on the stack. */
import { CACHE_LINE_BYTES } from '../../../platform/cache-line.ts';
import type { Form } from './forms.ts';
import { type Lifetimes, markLifetimes } from './lifetimes.ts';
import {
  fixed,
  instruction,
  isMemory,
  type MachineInstruction,
  type MachineOperand,
  type MemoryOperand,
  memoryAt,
  onStack,
  RAX,
  Register,
  RSP,
} from './machine.ts';

export interface RegisterFile {
  readonly vectors: number;
  readonly vectorBytes: number;
  readonly vectorLoad: string;
  readonly vectorStore: string;
}

/** All but rsp. */
const SCALAR_NUMBERS = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
const CALLEE_SAVED = [3, 5, 12, 13, 14, 15].map(fixed);
/** Less than a page, so that a growing frame cannot step over the guard page of a thread's stack. */
const PROBE_BYTES = 4096 - CACHE_LINE_BYTES;

function mentions({ operands }: MachineInstruction, register: Register): boolean {
  return operands.some(
    (operand) =>
      operand === register || (isMemory(operand) && (operand.base === register || operand.index === register)),
  );
}

/** The registers of one kind, as the scan passes through a routine. */
class Pool {
  readonly #free: number[];
  /** The first to end is the last here. */
  readonly #taken: Register[] = [];

  constructor(numbers: number[]) {
    this.#free = numbers;
  }

  /** Numbers a register at its first instruction. Gives the one that had to make room, if any. */
  admit(register: Register, first: MachineInstruction): Register | undefined {
    const taken = this.#taken;
    // Oldest first, so that a copy takes the register that its source has just left, and falls away.
    while (taken.length > 0 && taken[taken.length - 1].end <= register.start) {
      this.#free.push((taken.pop() as Register).number);
    }
    const evicted = this.#free.length === 0 ? this.#evict(first) : undefined;
    register.number = evicted ? evicted.number : (this.#free.pop() as number);
    let place = taken.length;
    for (; place > 0 && taken[place - 1].end <= register.end; place--) taken[place] = taken[place - 1];
    taken[place] = register;
    return evicted;
  }

  /** The cheapest, and of equals the last to end. */
  #evict(running: MachineInstruction): Register {
    const taken = this.#taken;
    let cheapest = -1;
    for (let place = 0; place < taken.length; place++) {
      const register = taken[place];
      const isCheaper = cheapest < 0 || register.cost < taken[cheapest].cost;
      if (isCheaper && !register.isStandIn && !mentions(running, register)) cheapest = place;
    }
    return taken.splice(cheapest, 1)[0];
  }
}

/** Numbers the registers, and lists those for which there was no room. */
function scan(
  instructions: readonly MachineInstruction[],
  { registers, calls }: Lifetimes,
  file: RegisterFile,
): Register[] {
  const spilled: Register[] = [];
  const scalars = new Pool([...SCALAR_NUMBERS]);
  const vectors = new Pool(Array.from({ length: file.vectors }, (_, number) => number));
  let nextCall = 0;
  for (let place = 0; place < registers.length; place++) {
    const register = registers[place];
    while (nextCall < calls.length && calls[nextCall] <= register.start) nextCall++;
    const spansCall = nextCall < calls.length && calls[nextCall] < register.end;
    const pool = register.isVector ? vectors : scalars;
    const homeless = spansCall ? register : pool.admit(register, instructions[register.start]);
    if (homeless) spilled.push(homeless);
  }
  return spilled;
}

function touchesSlot(operand: MachineOperand): boolean {
  if (typeof operand === 'number') return false;
  if (operand.kind === 'register') return operand.slot !== undefined;
  return operand.kind === 'memory' && (operand.base?.slot ?? operand.index?.slot) !== undefined;
}

/** Appends an instruction that takes its spilled values from their slots, directly or through stand-ins. */
function appendWithSlots(result: MachineInstruction[], original: MachineInstruction, file: RegisterFile): void {
  const form = original.form as Form;
  const operands = original.operands.slice();
  const standIns: { spilled: Register; standIn: Register }[] = [];
  const inRegister = (spilled: Register, isRead: boolean): Register => {
    if (!spilled.slot) return spilled;
    const known = standIns.find((pair) => pair.spilled === spilled);
    if (known) return known.standIn;
    const standIn = new Register(spilled.isVector);
    standIn.isStandIn = true;
    standIns.push({ spilled, standIn });
    if (isRead) result.push(instruction(spilled.isVector ? file.vectorLoad : 'Mov_r64_rm64', standIn, spilled.slot));
    return standIn;
  };
  let store: MachineInstruction | undefined;
  // The first operand comes last, since it alone may need no load.
  for (let place = operands.length - 1; place >= 0; place--) {
    const operand = operands[place];
    if (isMemory(operand)) {
      const { base, index, offset } = operand;
      operands[place] = memoryAt(base && inRegister(base, true), index && inRegister(index, true), offset);
    } else if (operand instanceof Register && operand.slot) {
      const isRead = place > 0 || form.readsFirst;
      // A mere result goes through a register: a narrow write zeroes the rest of that, and would not in memory.
      const standIn = place === form.memory && isRead ? undefined : inRegister(operand, isRead);
      operands[place] = standIn ?? operand.slot;
      if (standIn && (place === 0 ? form.writesFirst : form.writesSecond)) {
        store = instruction(operand.isVector ? file.vectorStore : 'Mov_rm64_r64', operand.slot, standIn);
      }
    }
  }
  result.push({ form, operands, prefix: original.prefix });
  if (store) result.push(store);
}

function withSlots(instructions: readonly MachineInstruction[], file: RegisterFile): MachineInstruction[] {
  const result: MachineInstruction[] = [];
  for (const original of instructions) {
    if (original.operands.some(touchesSlot)) appendWithSlots(result, original, file);
    else result.push(original);
  }
  return result;
}

/** The stack slots of a routine. They start on a cache line, so that no vector lies across two. */
class Frame {
  /** The first slot keeps the stack pointer from before it was aligned. */
  static readonly #SAVED_BYTES = 8;
  #bytes = Frame.#SAVED_BYTES;

  addSlot(bytes: number): MemoryOperand {
    const offset = Math.ceil(this.#bytes / bytes) * bytes;
    this.#bytes = offset + bytes;
    return onStack(offset);
  }

  /** Makes a C function of the body. */
  around(body: readonly MachineInstruction[]): MachineInstruction[] {
    const entry = CALLEE_SAVED.map((register) => instruction('Push_r64', register));
    const exit = CALLEE_SAVED.toReversed().map((register) => instruction('Pop_r64', register));
    if (this.#bytes > Frame.#SAVED_BYTES) {
      entry.push(instruction('Mov_r64_rm64', RAX, RSP), instruction('And_rm64_imm32', RSP, -CACHE_LINE_BYTES));
      for (let left = Math.ceil(this.#bytes / CACHE_LINE_BYTES) * CACHE_LINE_BYTES; left > 0; left -= PROBE_BYTES) {
        entry.push(instruction('Sub_rm64_imm32', RSP, Math.min(left, PROBE_BYTES)));
        entry.push(instruction('Mov_rm64_r64', onStack(0), RAX));
      }
      exit.unshift(instruction('Mov_r64_rm64', RSP, onStack(0)));
    }
    return entry.concat(body, exit, instruction('VEX_Vzeroupper'), instruction('Retnq'));
  }
}

/** Gives a whole function, in which every register has its number. */
export function allocateRegisters(body: readonly MachineInstruction[], file: RegisterFile): MachineInstruction[] {
  const frame = new Frame();
  for (let instructions = body; ; instructions = withSlots(instructions, file)) {
    const lifetimes = markLifetimes(instructions);
    const spilled = scan(instructions, lifetimes, file);
    if (spilled.length === 0) return frame.around(instructions);
    for (const register of spilled) register.slot = frame.addSlot(register.isVector ? file.vectorBytes : 8);
    for (const register of lifetimes.registers) register.start = -1;
  }
}
