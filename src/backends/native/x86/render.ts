/** What AVX2 and AVX-512 share: scalars, control flow, and the pipeline from routines to bytes. */
import {
  at,
  type CountedOp,
  type Instruction,
  type InstructionSet,
  type Integer,
  type JumpCondition,
  type PairOp,
  Routine,
  Scalar,
  Vector,
  type VectorOp,
} from '../vector/language.ts';
import { Encoder } from './encode.ts';
import { disassemble } from './iced.ts';
import {
  Assembly,
  ConstantPool,
  isMemory,
  type Operand,
  onStack,
  R10,
  RAX,
  RDI,
  RDX,
  type Register,
  RSI,
} from './machine.ts';
import { allocateRegisters, type RegisterFile } from './registers.ts';

type Of<Kind extends Instruction['is']> = Extract<Instruction, { is: Kind }>;
type Renderings<Kind extends Instruction['is']> = { [Is in Kind]: (asm: Assembly, instruction: Of<Is>) => void };
type VectorKind = 'load' | 'broadcast' | 'gather' | 'loadQuads' | 'store' | 'firstLane' | 'branchIfZero';

/** One instruction that takes the operands in their order, or a function that emits several. */
export type Rendering = string | ((asm: Assembly, out: Vector, ...operands: Operand[]) => void);

interface VectorTable extends Renderings<VectorKind> {
  readonly name: string;
  readonly file: RegisterFile;
  readonly operations: Readonly<Record<VectorOp | CountedOp, Rendering> & Partial<Record<PairOp, Rendering>>>;
}

const COMMUTATIVE = new Set<string>(['add', 'mul', 'and', 'or', 'xor', 'equal', 'addInt', 'mulInt', 'equalInt']);

/** For an instruction that adds a product to its first operand. */
export const accumulating =
  (code: string): Rendering =>
  (asm, out, a, b, addend) => {
    const sum = out === addend ? out : asm.vector(asm.vectorLoad, addend);
    if (isMemory(a)) asm.emit(code, sum, b, a);
    else asm.emit(code, sum, a, b);
    if (sum !== out) asm.emit(asm.vectorLoad, out, sum);
  };

/** For an instruction that takes a fixed number after the operands. */
export const withImmediate =
  (code: string, immediate: number): Rendering =>
  (asm, out, ...operands) =>
    asm.emit(code, out, ...operands, immediate);

const JUMPS: Record<JumpCondition, string> = {
  equal: 'Je',
  unequal: 'Jne',
  less: 'Jl',
  notLess: 'Jge',
  greater: 'Jg',
  notGreater: 'Jle',
  below: 'Jb',
  notBelow: 'Jae',
};

const fitsImmediate = (value: Integer): value is number => typeof value === 'number' && value === (value | 0);

function assign(asm: Assembly, out: Operand, value: Integer): void {
  const code = fitsImmediate(value) ? 'Mov_rm64_imm32' : 'Mov_r64_imm64';
  asm.emit(typeof value === 'number' ? code : 'Mov_r64_rm64', out, value);
}

function inScalar(asm: Assembly, value: Integer): Scalar {
  if (value instanceof Scalar) return value;
  const scalar = new Scalar();
  assign(asm, scalar, value);
  return scalar;
}

function arithmetic(asm: Assembly, { op, out, left, right }: Of<'scalar'>): void {
  if (op === 'mul' && fitsImmediate(right)) {
    asm.emit('Imul_r64_rm64_imm32', out, left, right);
    return;
  }
  const operand = fitsImmediate(right) && op !== 'min' && op !== 'max' ? right : inScalar(asm, right);
  const result = out === operand ? new Scalar() : out;
  if (result !== left) assign(asm, result, left);
  if (op === 'shiftRight') asm.emit('Sar_rm64_imm8', result, operand);
  else if (op === 'mul') asm.emit('Imul_r64_rm64', result, operand);
  else if (op === 'min' || op === 'max') {
    asm.emit('Cmp_r64_rm64', result, operand);
    asm.emit(op === 'min' ? 'Cmovg_r64_rm64' : 'Cmovl_r64_rm64', result, operand);
  } else {
    asm.emit(`${op === 'add' ? 'Add' : 'Sub'}_rm64_${typeof operand === 'number' ? 'imm32' : 'r64'}`, result, operand);
  }
  if (result !== out) assign(asm, out, result);
}

/**
 * Moves the values into fixed registers through the red zone, the 128 bytes below the stack pointer that the System V
 * ABI reserves. Direct moves could overwrite a value that the allocator has put in one of those registers.
 */
function passIn(asm: Assembly, registers: readonly Register[], values: readonly Integer[]): void {
  const slots = values.map((_, place) => onStack(-8 * (place + 1)));
  for (const [place, slot] of slots.entries()) asm.emit('Mov_rm64_r64', slot, inScalar(asm, values[place]));
  for (const [place, slot] of slots.entries()) asm.emit('Mov_r64_rm64', registers[place], slot);
}

const LINUX = { futex: 202, wait: 128, wake: 129 };
/** MXCSR with every exception masked, rounding to nearest, and subnormal operands and results taken as zero. */
const FLUSHING = 0x9fc0;

const SCALARS: Renderings<Exclude<Instruction['is'], VectorKind | 'vector' | 'counted'>> = {
  assign: (asm, { out, value }) => assign(asm, out, value),
  scalar: arithmetic,
  takeLowestBit(asm, { out, bits }) {
    const below = new Scalar();
    asm.emit('Tzcnt_r64_rm64', out, bits);
    asm.emit('Lea_r64_m', below, at(bits, -1));
    asm.emit('And_r64_rm64', bits, below);
  },
  loadScalar: (asm, { out, from, size }) => asm.emit(size === 'int32' ? 'Movsxd_r64_rm32' : 'Mov_r64_rm64', out, from),
  storeScalar: (asm, { to, value, size }) => asm.emit(size === 'int32' ? 'Mov_rm32_r32' : 'Mov_rm64_r64', to, value),
  atomicAdd(asm, { out, to, amount }) {
    const swapped = inScalar(asm, amount);
    asm.prefixed('lock', 'Xadd_rm32_r32', to, swapped);
    asm.emit('Movsxd_r64_rm32', out, swapped);
  },
  label: (asm, { label }) => asm.mark(label),
  jump: (asm, { to }) => asm.emit('Jmp_rel32_64', to),
  branch(asm, { when, left, right, to }) {
    if (fitsImmediate(right)) asm.emit('Cmp_rm64_imm32', left, right);
    else asm.emit('Cmp_r64_rm64', left, inScalar(asm, right));
    asm.emit(`${JUMPS[when]}_rel32_64`, to);
  },
  call(asm, { callee, argument }) {
    if (callee instanceof Routine) {
      asm.emit('Mov_r64_rm64', RDI, argument);
      asm.emit('Call_rel32_64', callee);
    } else {
      passIn(asm, [RDI, RAX], [argument, callee]);
      asm.emit('Call_rm64', RAX);
    }
  },
  futex(asm, { action, word, value }) {
    passIn(asm, [RAX, RDI, RSI, RDX, R10], [LINUX.futex, word, LINUX[action], value, 0]);
    asm.emit('Syscall');
  },
  prefetch: (asm, { from }) => asm.emit('Prefetcht0_m8', from),
  pause: (asm) => asm.emit('Pause'),
  clock(asm, { out }) {
    asm.emit('Rdtsc');
    asm.emit('Shl_rm64_imm8', RDX, 32);
    asm.emit('Add_rm64_r64', RAX, RDX);
    asm.emit('Mov_r64_rm64', out, RAX);
  },
  flushSubnormals(asm, { saveTo }) {
    const slot = onStack(-8);
    asm.emit('VEX_Vstmxcsr_m32', saveTo);
    asm.emit('Mov_rm64_imm32', slot, FLUSHING);
    asm.emit('VEX_Vldmxcsr_m32', slot);
  },
  restoreSubnormals: (asm, { from }) => asm.emit('VEX_Vldmxcsr_m32', from),
};

function renderOperation(asm: Assembly, table: VectorTable, instruction: Of<'vector' | 'counted'>): void {
  const { op, out } = instruction;
  const rendering = table.operations[op];
  if (!rendering) throw new Error(`${table.name} has no instruction for ${op}.`);
  const operands = instruction.is === 'vector' ? instruction.operands : [instruction.operand, instruction.count];
  // Only the last operand can come straight from memory.
  const swaps = COMMUTATIVE.has(op) && !(operands[0] instanceof Vector) && operands[1] instanceof Vector;
  const ordered = swaps ? operands.toReversed() : operands;
  if (typeof rendering === 'string') asm.emit(rendering, out, ...ordered);
  else rendering(asm, out, ...ordered);
}

export function instructionSetOf(table: VectorTable): InstructionSet {
  const lanes = table.file.vectorBytes / 4;
  const renderings = { ...SCALARS, ...table };

  /** Also adds the routines that this one calls to `needed`. */
  function renderBody(asm: Assembly, { instructions }: Routine, needed: Set<Routine>): void {
    for (let place = 0; place < instructions.length; place++) {
      const instruction = instructions[place];
      if (instruction.is === 'vector' || instruction.is === 'counted') renderOperation(asm, table, instruction);
      else {
        renderings[instruction.is](asm, instruction as never);
        if (instruction.is === 'call' && instruction.callee instanceof Routine) needed.add(instruction.callee);
      }
    }
  }

  return {
    name: table.name,
    lanes,
    registers: table.file.vectors,
    render(roots) {
      const constants = new ConstantPool(lanes);
      const encoder = new Encoder();
      const routines = new Set(roots);
      for (const routine of routines) {
        const asm = new Assembly(table.file.vectorLoad, constants);
        asm.emit('Mov_r64_rm64', routine.argument, RDI);
        renderBody(asm, routine, routines);
        encoder.routine(routine, allocateRegisters(asm.instructions, table.file));
      }
      return encoder.finish(constants);
    },
    disassemble,
  };
}
