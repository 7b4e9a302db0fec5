/** x86 instructions over virtual registers: what a renderer writes, and the allocator and the encoder read. */
import { type Address, type Constant, type JumpTarget, type Routine, type Scalar, Vector } from '../vector/language.ts';
import { type Form, formOf } from './forms.ts';

/** A machine register. Most are virtual at first, and the allocator stores its state for them here. */
export class Register {
  readonly kind = 'register';
  readonly isVector: boolean;
  /** A specific physical register, which the allocator does not reassign. */
  readonly isFixed: boolean;
  /** The physical register's number in the encoding. */
  number: number;
  /** The indices of the first and the last instruction that need its value. */
  start = -1;
  end = -1;
  /** The spill cost: the register's uses, weighted by loop depth. */
  cost = 0;
  /** The stack slot, if the register was spilled. */
  slot: MemoryOperand | undefined = undefined;
  /** Whether this register holds a spilled value for the length of one instruction. */
  isTemporary = false;

  constructor(isVector: boolean, fixedNumber = -1) {
    this.isVector = isVector;
    this.isFixed = fixedNumber >= 0;
    this.number = fixedNumber;
  }
}

/**
 * `base + index + offset`. A vector as the index gives each lane its own address. Without a base, the offset counts
 * from the code's first byte.
 */
export interface MemoryOperand {
  readonly kind: 'memory';
  readonly base: Register | undefined;
  readonly index: Register | undefined;
  readonly offset: number;
}

export const fixed = (number: number): Register => new Register(false, number);
export const [RAX, RDX, RSP, RSI, RDI, R10] = [0, 2, 4, 6, 7, 10].map(fixed);

export function memoryAt(base: Register | undefined, index: Register | undefined, offset: number): MemoryOperand {
  return { kind: 'memory', base, index, offset };
}

export const onStack = (offset: number): MemoryOperand => memoryAt(RSP, undefined, offset);

export type MachineOperand = Register | MemoryOperand | JumpTarget | Routine | number;
/** A renderer may also use the language's own values. */
export type Operand = MachineOperand | Vector | Scalar | Address | Constant;

export interface MachineInstruction {
  /** Undefined for a label, which is then the only operand. */
  readonly form: Form | undefined;
  readonly operands: readonly MachineOperand[];
  /** `zeroing` and `merging` run it under the mask k1. */
  readonly prefix: 'lock' | 'zeroing' | 'merging' | undefined;
}

export function instruction(name: string, ...operands: MachineOperand[]): MachineInstruction {
  return { form: formOf(name), operands, prefix: undefined };
}

export function isMemory<Kind extends Operand>(
  operand: Kind,
): operand is Extract<Kind, MemoryOperand | Address | Constant> {
  if (typeof operand === 'number') return false;
  return operand.kind === 'memory' || operand.kind === 'address' || operand.kind === 'constant';
}

/** The constants of all routines, each once, as whole vectors in front of the code. */
export class ConstantPool {
  readonly words: number[] = [];
  readonly #lanes: number;
  readonly #places = new Map<number | string, MemoryOperand>();

  constructor(lanes: number) {
    this.#lanes = lanes;
  }

  placeOf({ words }: Constant): MemoryOperand {
    const key = words.length === 1 ? words[0] : words.join();
    let place = this.#places.get(key);
    if (!place) {
      place = memoryAt(undefined, undefined, 4 * this.words.length);
      this.#places.set(key, place);
      for (let lane = 0; lane < this.#lanes; lane++) this.words.push(words[lane % words.length]);
    }
    return place;
  }
}

/** Collects the instructions of one routine. They are named by their `Code` in iced-x86, which lists the operands. */
export class Assembly {
  readonly instructions: MachineInstruction[] = [];
  /** The instruction that loads a whole vector. */
  readonly vectorLoad: string;
  readonly #constants: ConstantPool;
  readonly #registers = new Map<Vector | Scalar, Register>();

  constructor(vectorLoad: string, constants: ConstantPool) {
    this.vectorLoad = vectorLoad;
    this.#constants = constants;
  }

  /** A vector in memory is loaded first, unless the instruction can take it from there. */
  emit(name: string, ...operands: Operand[]): void {
    this.#append(undefined, name, operands);
  }

  prefixed(prefix: MachineInstruction['prefix'], name: string, ...operands: Operand[]): void {
    this.#append(prefix, name, operands);
  }

  /** Emits an instruction that writes a new vector. */
  vector(name: string, ...operands: Operand[]): Register {
    const out = new Register(true);
    this.emit(name, out, ...operands);
    return out;
  }

  mark(label: JumpTarget): void {
    this.instructions.push({ form: undefined, operands: [label], prefix: undefined });
  }

  /** The operand of a gather: an address, plus each lane of `offsets`. */
  scattered(from: Address, offsets: Constant): MemoryOperand {
    const base = new Register(false);
    this.emit('Lea_r64_m', base, from);
    return memoryAt(base, this.vector(this.vectorLoad, offsets), 0);
  }

  #append(prefix: MachineInstruction['prefix'], name: string, operands: Operand[]): void {
    const form = formOf(name);
    for (let place = 0; place < operands.length; place++) {
      const operand = this.#lowered(operands[place]);
      operands[place] = place !== form.memory && isMemory(operand) ? this.vector(this.vectorLoad, operand) : operand;
    }
    this.instructions.push({ form, operands: operands as MachineOperand[], prefix });
  }

  #lowered(operand: Operand): MachineOperand {
    if (typeof operand === 'number') return operand;
    switch (operand.kind) {
      case 'vector':
      case 'scalar':
        return this.#registerOf(operand);
      case 'address':
        return this.#memoryOf(operand);
      case 'constant':
        return this.#constants.placeOf(operand);
      default:
        return operand;
    }
  }

  #memoryOf({ base, index, offset }: Address): MemoryOperand {
    const indexRegister = index && this.#registerOf(index);
    if (offset === (offset | 0)) return memoryAt(this.#registerOf(base), indexRegister, offset | 0);
    // An instruction has only 32 bits for its displacement.
    const far = new Register(false);
    this.emit('Mov_r64_imm64', far, offset);
    this.emit('Lea_r64_m', far, memoryAt(this.#registerOf(base), far, 0));
    return memoryAt(far, indexRegister, 0);
  }

  #registerOf(value: Vector | Scalar): Register {
    let register = this.#registers.get(value);
    if (!register) {
      register = new Register(value instanceof Vector);
      this.#registers.set(value, register);
    }
    return register;
  }
}
