/** x86 instructions over virtual registers: what a renderer writes, and the allocator and the encoder read. */
import { type Address, type Constant, type Label, type Routine, Scalar, Vector } from '../vector/language.ts';

/** A register that an instruction requires, by its name in iced-x86. */
export interface Named {
  readonly kind: 'named';
  readonly name: string;
}

/** A place in the routine's stack frame. */
export interface Slot {
  readonly kind: 'slot';
  readonly offset: number;
}

/** `base + offset`, plus each lane of `lanes`. */
export interface Scattered {
  readonly kind: 'scattered';
  readonly base: Scalar;
  readonly lanes: Vector;
  readonly offset: number;
}

export type Register = Vector | Scalar;
export type Memory = Address | Constant | Slot | Scattered;
export type Operand = Register | Named | Memory | Label | Routine | number;

export interface MachineInstruction {
  /** Its `Code` in iced-x86, whose name lists the operands; or `label`. */
  readonly code: string;
  readonly operands: readonly Operand[];
  /** `zeroing` and `merging` run it under the mask k1. */
  readonly prefix?: 'lock' | 'zeroing' | 'merging';
}

export const named = (name: string): Named => ({ kind: 'named', name });
export const isRegister = (operand: Operand): operand is Register =>
  operand instanceof Vector || operand instanceof Scalar;

export function kindOf(operand: Operand): string | undefined {
  return typeof operand === 'object' && 'kind' in operand ? operand.kind : undefined;
}

export function isMemory(operand: Operand): operand is Memory {
  const kind = kindOf(operand);
  return kind === 'address' || kind === 'constant' || kind === 'slot' || kind === 'scattered';
}

export interface Form {
  /** For each operand, its part of the name, such as `ymm`, `rm32` or `imm8`. */
  readonly parts: readonly string[];
  /** The operand that may be in memory, or -1. */
  readonly memory: number;
  readonly readsFirst: boolean;
  readonly writesFirst: boolean;
  /** It may change any register. */
  readonly clobbers: boolean;
}

const forms = new Map<string, Form>();

export function formOf(code: string): Form {
  let form = forms.get(code);
  if (!form) {
    const [mnemonic, ...rest] = code.replace(/^E?VEX_/, '').split('_');
    const parts = rest.filter((part) => !/^(k1z?|er|sae|64)$/.test(part));
    const onlyReads = /^(Cmp|Call|Vptest|Push)$/.test(mnemonic);
    const modifies = /^(Add|Sub|Sar|Shl|Or|Cmov.*|Vfmadd.*|Vgather.*|Vpternlogd)$/.test(mnemonic);
    form = {
      parts,
      memory: parts.findIndex((part) => /^([xyz]mmm|rm|km|vm|m)\d*/.test(part)),
      readsFirst: onlyReads || modifies || code === 'Imul_r64_rm64',
      writesFirst: !onlyReads,
      clobbers: /^(Call|Syscall|Rdtsc)$/.test(mnemonic),
    };
    forms.set(code, form);
  }
  return form;
}

/** Collects the instructions of one routine. */
export class Assembly {
  readonly instructions: MachineInstruction[] = [];
  /** The instruction that loads a whole vector. */
  readonly vectorLoad: string;

  constructor(vectorLoad: string) {
    this.vectorLoad = vectorLoad;
  }

  /** A vector in memory is loaded first, unless the instruction can take it from there. */
  emit(code: string, ...operands: Operand[]): void {
    const { memory } = formOf(code);
    const legal = operands.map((operand, place) => {
      if (place === memory || !isMemory(operand)) return operand;
      const loaded = new Vector();
      this.instructions.push({ code: this.vectorLoad, operands: [loaded, operand] });
      return loaded;
    });
    this.instructions.push({ code, operands: legal });
  }

  prefixed(prefix: MachineInstruction['prefix'], code: string, ...operands: Operand[]): void {
    this.instructions.push({ code, operands, prefix });
  }

  /** Emits an instruction that writes a new vector. */
  vector(code: string, ...operands: Operand[]): Vector {
    const out = new Vector();
    this.emit(code, out, ...operands);
    return out;
  }
}
