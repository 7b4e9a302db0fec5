/** Register allocation by linear scan. Where registers run out, the least used value is spilled to the stack. */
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
  /** Sorted by decreasing end of lifetime. */
  readonly #taken: Register[] = [];

  constructor(numbers: number[]) {
    this.#free = numbers;
  }

  /** Assigns a physical register at a virtual one's first instruction. Returns the evicted register, if any. */
  admit(register: Register, first: MachineInstruction): Register | undefined {
    const taken = this.#taken;
    // Freed in order of expiry, so that a copy gets the register that its source has just released, and is elided.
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

  /** Evicts the register that is cheapest to spill, and among equals the one that ends last. */
  #evict(running: MachineInstruction): Register {
    const taken = this.#taken;
    let cheapest = -1;
    for (let place = 0; place < taken.length; place++) {
      const register = taken[place];
      const isCheaper = cheapest < 0 || register.cost < taken[cheapest].cost;
      if (isCheaper && !register.isTemporary && !mentions(running, register)) cheapest = place;
    }
    return taken.splice(cheapest, 1)[0];
  }
}

/** Assigns physical registers, and returns the virtual ones that must be spilled. */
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
    const victim = spansCall ? register : pool.admit(register, instructions[register.start]);
    if (victim) spilled.push(victim);
  }
  return spilled;
}

function touchesSlot(operand: MachineOperand): boolean {
  if (typeof operand === 'number') return false;
  if (operand.kind === 'register') return operand.slot !== undefined;
  return operand.kind === 'memory' && (operand.base?.slot ?? operand.index?.slot) !== undefined;
}

/** Appends an instruction that takes its spilled values from their slots, directly or through temporaries. */
function appendWithSlots(result: MachineInstruction[], original: MachineInstruction, file: RegisterFile): void {
  const form = original.form as Form;
  const operands = original.operands.slice();
  const temporaries: { spilled: Register; temporary: Register }[] = [];
  const inRegister = (spilled: Register, isRead: boolean): Register => {
    if (!spilled.slot) return spilled;
    const known = temporaries.find((pair) => pair.spilled === spilled);
    if (known) return known.temporary;
    const temporary = new Register(spilled.isVector);
    temporary.isTemporary = true;
    temporaries.push({ spilled, temporary });
    if (isRead) result.push(instruction(spilled.isVector ? file.vectorLoad : 'Mov_r64_rm64', temporary, spilled.slot));
    return temporary;
  };
  let store: MachineInstruction | undefined;
  // The first operand is handled last, since only it may be write-only and need no load.
  for (let place = operands.length - 1; place >= 0; place--) {
    const operand = operands[place];
    if (isMemory(operand)) {
      const { base, index, offset } = operand;
      operands[place] = memoryAt(base && inRegister(base, true), index && inRegister(index, true), offset);
    } else if (operand instanceof Register && operand.slot) {
      const isRead = place > 0 || form.readsFirst;
      // A write-only operand goes through a register: a narrow write zeroes the rest of a register, but not of a slot.
      const temporary = place === form.memory && isRead ? undefined : inRegister(operand, isRead);
      operands[place] = temporary ?? operand.slot;
      if (temporary && (place === 0 ? form.writesFirst : form.writesSecond)) {
        store = instruction(operand.isVector ? file.vectorStore : 'Mov_rm64_r64', operand.slot, temporary);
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

/** The stack slots of a routine. They start on a cache line, so that no vector straddles two. */
class Frame {
  /** The first slot keeps the stack pointer from before it was aligned. */
  static readonly #SAVED_BYTES = 8;
  #bytes = Frame.#SAVED_BYTES;

  addSlot(bytes: number): MemoryOperand {
    const offset = Math.ceil(this.#bytes / bytes) * bytes;
    this.#bytes = offset + bytes;
    return onStack(offset);
  }

  /** Adds the prologue and epilogue of a C function. */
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

/** Returns a complete function, with physical registers assigned. */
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
