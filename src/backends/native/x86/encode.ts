/** Lays out allocated routines and their constants as bytes, and reads them back as text. */
import iced from 'iced-x86';
import { type Constant, Label, type MachineCode, Routine } from '../vector/language.ts';
import {
  formOf,
  isMemory,
  isRegister,
  kindOf,
  type MachineInstruction,
  type Memory,
  type Named,
  named,
  type Operand,
  type Register,
} from './machine.ts';
import type { Allocation } from './registers.ts';

const { Code, OpKind, Register: Registers } = iced;
type RegisterName = keyof typeof Registers;

const CALLEE_SAVED = ['RBX', 'RBP', 'R12', 'R13', 'R14', 'R15'].map(named);
const STACK = named('RSP');
const COPY = /^(Mov_r64_rm64|VEX_Vmovups_ymm_ymmm256|EVEX_Vmovups_zmm_k1z_zmmm512)$/;
const PAGE_BYTES = 4096;

function withFrame({ instructions, frameBytes }: Allocation): MachineInstruction[] {
  // The frame grows a page at a time, so that it cannot step over the guard page of a thread's stack.
  const pages = Array.from({ length: Math.ceil(frameBytes / PAGE_BYTES) }, (_, page) => [
    { code: 'Sub_rm64_imm32', operands: [STACK, Math.min(PAGE_BYTES, frameBytes - page * PAGE_BYTES)] },
    { code: 'Mov_rm64_r64', operands: [{ kind: 'slot', offset: 0 } as const, named('RAX')] },
  ]);
  return [
    ...CALLEE_SAVED.map((register) => ({ code: 'Push_r64', operands: [register] })),
    ...pages.flat(),
    ...instructions,
    ...(frameBytes > 0 ? [{ code: 'Add_rm64_imm32', operands: [STACK, frameBytes] }] : []),
    ...CALLEE_SAVED.toReversed().map((register) => ({ code: 'Pop_r64', operands: [register] })),
    { code: 'VEX_Vzeroupper', operands: [] },
    { code: 'Retnq', operands: [] },
  ];
}

/** The first register of the kind that a part of an instruction's name asks for. */
function firstRegister(part: string): number {
  if (part[1] === 'm' && part[2] === 'm') return Registers[`${part.slice(0, 3).toUpperCase()}0` as RegisterName];
  return part.endsWith('32') ? Registers.EAX : Registers.RAX;
}

function immediateKind(code: string, part: string): iced.OpKind {
  if (part === 'imm8') return OpKind.Immediate8;
  if (part === 'imm64') return OpKind.Immediate64;
  return code.includes('64') ? OpKind.Immediate32to64 : OpKind.Immediate32;
}

class Encoder {
  readonly places = new Map<Label | Routine, number>();
  readonly #encoder = new iced.Encoder(64);
  readonly #instruction = new iced.Instruction();
  readonly #constants: ReadonlyMap<string, number>;
  /** Each ends with a 32-bit distance to its target. */
  readonly #branches: { end: number; target: Label | Routine }[] = [];
  #numbers: Allocation['numbers'] = new Map();
  size: number;

  constructor(constants: ReadonlyMap<string, number>, start: number) {
    this.#constants = constants;
    this.size = start;
  }

  routine(routine: Routine, allocation: Allocation): void {
    for (; this.size % 64 > 0; this.size++) this.#encoder.writeU8(0xcc);
    this.places.set(routine, this.size);
    this.#numbers = allocation.numbers;
    for (const instruction of withFrame(allocation)) this.#encode(instruction);
  }

  finish(constants: Int32Array): Uint8Array {
    const bytes = new Uint8Array(this.size);
    bytes.set(new Uint8Array(constants.buffer));
    bytes.set(this.#encoder.takeBuffer(), constants.byteLength);
    const view = new DataView(bytes.buffer);
    for (const { end, target } of this.#branches)
      view.setInt32(end - 4, (this.places.get(target) as number) - end, true);
    this.#encoder.free();
    this.#instruction.free();
    return bytes;
  }

  #encode({ code, operands, prefix }: MachineInstruction): void {
    const [first, second] = operands;
    if (code === 'label') {
      this.places.set(first as Label, this.size);
      return;
    }
    const isIdle = isRegister(first) && isRegister(second) && this.#numberOf(first) === this.#numberOf(second);
    if (isIdle && !prefix && COPY.test(code)) return;
    const instruction = this.#instruction;
    const { parts } = formOf(code);
    instruction.code = Code[code as keyof typeof Code];
    instruction.hasLockPrefix = prefix === 'lock';
    instruction.opMask = prefix === 'zeroing' || prefix === 'merging' ? Registers.K1 : Registers.None;
    instruction.zeroingMasking = prefix === 'zeroing';
    for (let place = 0; place < operands.length; place++) this.#operand(code, parts[place], place, operands[place]);
    this.size += this.#encoder.encode(instruction, BigInt(this.size));
    if (first instanceof Label || first instanceof Routine) this.#branches.push({ end: this.size, target: first });
  }

  #operand(code: string, part: string, place: number, operand: Operand): void {
    const instruction = this.#instruction;
    if (typeof operand === 'number') {
      instruction.setOpKind(place, immediateKind(code, part));
      instruction.setImmediateI64(place, BigInt(operand));
    } else if (operand instanceof Label || operand instanceof Routine) {
      instruction.setOpKind(place, OpKind.NearBranch64);
      instruction.nearBranch64 = BigInt(this.size);
    } else if (isMemory(operand)) {
      instruction.setOpKind(place, OpKind.Memory);
      this.#memory(operand, part);
    } else {
      instruction.setOpKind(place, OpKind.Register);
      instruction.setOpRegister(
        place,
        isRegister(operand)
          ? firstRegister(part) + this.#numberOf(operand)
          : Registers[(operand as Named).name as RegisterName],
      );
    }
  }

  #memory(memory: Memory, part: string): void {
    const instruction = this.#instruction;
    let [base, index]: number[] = [Registers.RSP, Registers.None];
    if (memory.kind === 'constant') base = Registers.RIP;
    else if (memory.kind !== 'slot') base = Registers.RAX + this.#numberOf(memory.base);
    if (memory.kind === 'address' && memory.index) index = Registers.RAX + this.#numberOf(memory.index);
    if (memory.kind === 'scattered') index = firstRegister(`${part.at(-1)}mm`) + this.#numberOf(memory.lanes);
    const offset = memory.kind === 'constant' ? (this.#constants.get(String(memory.words)) as number) : memory.offset;
    instruction.memoryBase = base;
    instruction.memoryIndex = index;
    instruction.memoryDisplacement = BigInt.asUintN(64, BigInt(offset));
    // The size 1 leaves the choice of the shortest form to the encoder.
    instruction.memoryDisplSize = memory.kind === 'constant' ? 8 : Number(offset !== 0);
  }

  #numberOf(register: Register): number {
    return this.#numbers.get(register) as number;
  }
}

export function encode(allocations: ReadonlyMap<Routine, Allocation>, lanes: number): MachineCode {
  const pool: number[] = [];
  const constants = new Map<string, number>();
  for (const { instructions } of allocations.values()) {
    for (const { operands } of instructions) {
      const constant = operands.find((operand) => kindOf(operand) === 'constant') as Constant | undefined;
      if (!constant || constants.has(String(constant.words))) continue;
      constants.set(String(constant.words), 4 * pool.length);
      for (let lane = 0; lane < lanes; lane++) pool.push(constant.words[lane % constant.words.length]);
    }
  }
  const encoder = new Encoder(constants, 4 * pool.length);
  const extents = new Map<Routine, [number, number]>();
  for (const [routine, allocation] of allocations) {
    encoder.routine(routine, allocation);
    extents.set(routine, [encoder.places.get(routine) as number, encoder.size]);
  }
  return { bytes: encoder.finish(Int32Array.from(pool)), extents };
}

export function disassemble({ bytes, extents }: MachineCode, routine: Routine): string[] {
  const [start, end] = extents.get(routine) as readonly [number, number];
  const decoder = new iced.Decoder(64, bytes.subarray(start, end), iced.DecoderOptions.None);
  const formatter = new iced.Formatter(iced.FormatterSyntax.Intel);
  const instruction = new iced.Instruction();
  const lines: string[] = [];
  decoder.ip = BigInt(start);
  formatter.branchLeadingZeros = false;
  while (decoder.canDecode) {
    decoder.decodeOut(instruction);
    lines.push(`${instruction.ip.toString(16).padStart(6, '0')}  ${formatter.format(instruction)}`);
  }
  for (const owned of [decoder, formatter, instruction]) owned.free();
  return lines;
}
