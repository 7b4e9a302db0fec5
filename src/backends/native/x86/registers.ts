/** Register allocation by linear scan. Where registers run out, the value that is used least lives on the stack. */
import { type Address, Label, Scalar, Vector } from '../vector/language.ts';
import {
  formOf,
  isMemory,
  isRegister,
  kindOf,
  type MachineInstruction,
  type Operand,
  type Register,
  type Scattered,
  type Slot,
} from './machine.ts';

export interface RegisterFile {
  readonly vectors: number;
  readonly vectorBytes: number;
  readonly vectorLoad: string;
  readonly vectorStore: string;
}

export interface Allocation {
  readonly instructions: readonly MachineInstruction[];
  /** The number of each register in the instruction set's own order. */
  readonly numbers: ReadonlyMap<Register, number>;
  readonly frameBytes: number;
}

/** All but rsp. */
const SCALAR_NUMBERS = [0, 1, 2, 3, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
const TURNS_OF_A_LOOP = 8;

interface Interval {
  readonly register: Register;
  readonly start: number;
  end: number;
  /** Its uses, each weighted by how deep in loops it is. */
  cost: number;
}

function registersOf({ operands }: MachineInstruction): Register[] {
  const found: Register[] = [];
  for (const operand of operands) {
    if (isRegister(operand)) found.push(operand);
    else if (kindOf(operand) === 'scattered') found.push((operand as Scattered).base, (operand as Scattered).lanes);
    else if (kindOf(operand) === 'address') {
      const { base, index } = operand as Address;
      found.push(base);
      if (index) found.push(index);
    }
  }
  return found;
}

/** For each instruction, the first and last places of the loops around it, outermost first. */
function loopsAround(instructions: readonly MachineInstruction[]): (readonly [number, number])[][] {
  const starts = new Map<Operand, number>();
  const ends = new Map<number, number>();
  for (const [place, { code, operands }] of instructions.entries()) {
    if (code === 'label') starts.set(operands[0], place);
    else if (operands[0] instanceof Label && starts.has(operands[0]))
      ends.set(starts.get(operands[0]) as number, place);
  }
  let open: (readonly [number, number])[] = [];
  return instructions.map((_, place) => {
    if (open.some(([, end]) => end < place)) open = open.filter(([, end]) => end >= place);
    if (ends.has(place)) open = [...open, [place, ends.get(place) as number]];
    return open;
  });
}

/** In the order of their starts. A value from before a loop lives to the end of it. */
function intervalsOf(instructions: readonly MachineInstruction[]): Interval[] {
  const loops = loopsAround(instructions);
  const intervals = new Map<Register, Interval>();
  for (let place = 0; place < instructions.length; place++) {
    for (const register of registersOf(instructions[place])) {
      let interval = intervals.get(register);
      if (!interval) {
        interval = { register, start: place, end: place, cost: 0 };
        intervals.set(register, interval);
      }
      interval.end = Math.max(interval.end, place);
      for (const [start, end] of loops[place]) if (start > interval.start) interval.end = Math.max(interval.end, end);
      interval.cost += TURNS_OF_A_LOOP ** loops[place].length;
    }
  }
  return [...intervals.values()];
}

/** Numbers the registers, and lists those for which there was no room. */
function scan(
  instructions: readonly MachineInstruction[],
  file: RegisterFile,
  reloads: ReadonlySet<Register>,
): { numbers: Map<Register, number>; spilled: Register[] } {
  const numbers = new Map<Register, number>();
  const spilled: Register[] = [];
  const calls = [...instructions.keys()].filter((place) => formOf(instructions[place].code).clobbers);
  const pools = {
    scalar: { free: [...SCALAR_NUMBERS], active: [] as Interval[] },
    vector: { free: Array.from({ length: file.vectors }, (_, number) => number), active: [] as Interval[] },
  };
  for (const interval of intervalsOf(instructions)) {
    const { register, start, end } = interval;
    if (calls.some((place) => start < place && place < end)) {
      spilled.push(register);
      continue;
    }
    const { free, active } = pools[register.kind];
    // Oldest first, so that a copy takes the register that its source has just left, and falls away.
    for (const ended of active.filter((other) => other.end <= start).sort((a, b) => a.end - b.end)) {
      active.splice(active.indexOf(ended), 1);
      free.push(numbers.get(ended.register) as number);
    }
    if (free.length === 0) {
      const inUse = registersOf(instructions[start]);
      const [victim] = active
        .filter((other) => !reloads.has(other.register) && !inUse.includes(other.register))
        .sort((a, b) => a.cost - b.cost || b.end - a.end);
      active.splice(active.indexOf(victim), 1);
      free.push(numbers.get(victim.register) as number);
      spilled.push(victim.register);
    }
    numbers.set(register, free.pop() as number);
    active.push(interval);
  }
  return { numbers, spilled };
}

/** Makes each instruction take the spilled values from their slots, directly or through a register of its own. */
function withSlots(
  instructions: readonly MachineInstruction[],
  slots: ReadonlyMap<Register, Slot>,
  file: RegisterFile,
  reloads: Set<Register>,
): MachineInstruction[] {
  return instructions.flatMap((instruction) => {
    const spilled = new Set(registersOf(instruction).filter((register) => slots.has(register)));
    if (spilled.size === 0) return instruction;
    const { memory, readsFirst, writesFirst } = formOf(instruction.code);
    const [before, after]: MachineInstruction[][] = [[], []];
    const stands = new Map<Register, Register>();
    const standIn = <Kind extends Register>(register: Kind, isRead = true): Kind => {
      if (!spilled.has(register)) return register;
      const stand = stands.get(register) ?? (register instanceof Vector ? new Vector() : new Scalar());
      const code = register instanceof Vector ? file.vectorLoad : 'Mov_r64_rm64';
      if (isRead && !before.some(({ operands }) => operands[0] === stand)) {
        before.push({ code, operands: [stand, slots.get(register) as Slot] });
      }
      stands.set(register, stand);
      reloads.add(stand);
      return stand as Kind;
    };
    const operands = instruction.operands.map((operand, place): Operand => {
      if (kindOf(operand) === 'scattered') {
        const scattered = operand as Scattered;
        return { ...scattered, base: standIn(scattered.base), lanes: standIn(scattered.lanes) };
      }
      if (kindOf(operand) === 'address') {
        const address = operand as Address;
        return { ...address, base: standIn(address.base), index: address.index && standIn(address.index) };
      }
      if (!isRegister(operand) || !spilled.has(operand)) return operand;
      const slot = slots.get(operand) as Slot;
      // A narrow write to a register zeroes the rest of it, which a write to memory does not.
      const isWhole = place > 0 || /^(Add|Sub|Cmp|Call)_/.test(instruction.code);
      if (place === memory && isWhole && !instruction.operands.some(isMemory)) return slot;
      const stand = standIn(operand, place > 0 || readsFirst);
      if ((place === 0 && writesFirst) || instruction.code.startsWith('Xadd')) {
        after.push({ code: operand instanceof Vector ? file.vectorStore : 'Mov_rm64_r64', operands: [slot, stand] });
      }
      return stand;
    });
    return [...before, { ...instruction, operands }, ...after];
  });
}

export function allocateRegisters(written: readonly MachineInstruction[], file: RegisterFile): Allocation {
  const reloads = new Set<Register>();
  let instructions = written;
  let frameBytes = 0;
  for (;;) {
    const { numbers, spilled } = scan(instructions, file, reloads);
    if (spilled.length === 0) return { instructions, numbers, frameBytes };
    const slots = new Map<Register, Slot>();
    for (const register of spilled) {
      slots.set(register, { kind: 'slot', offset: frameBytes });
      frameBytes += register instanceof Vector ? file.vectorBytes : 8;
    }
    instructions = withSlots(instructions, slots, file, reloads);
  }
}
