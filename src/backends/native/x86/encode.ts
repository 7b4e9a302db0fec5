/**
 * Lays out constants and allocated routines as bytes, after chapter 2 of volume 2 of Intel's manual. iced-x86 has an
 * encoder too, but handing it one instruction takes a dozen calls into WebAssembly, which would delay a fit's first
 * step.
 */
import type { MachineCode, Routine } from '../vector/language.ts';
import type { Form } from './forms.ts';
import type { ConstantPool, MachineInstruction, MachineOperand, MemoryOperand, Register } from './machine.ts';

const ROUTINE_ALIGNMENT = 64;
const LONGEST_INSTRUCTION = 15;
const [TRAP, LOCK, REX, ESCAPE, VEX2, VEX3, EVEX] = [0xcc, 0xf0, 0x40, 0x0f, 0xc5, 0xc4, 0x62];
const LEGACY_PREFIXES = [0, 0x66, 0xf3, 0xf2];
/** The modes of the ModRM byte. */
const [NO_DISPLACEMENT, BYTE_DISPLACEMENT, WORD_DISPLACEMENT, DIRECT] = [0x00, 0x40, 0x80, 0xc0];
/** In the field `rm`, the numbers of rsp and rbp stand for these. As an index, that of rsp stands for none. */
const [SIB_FOLLOWS, RIP_RELATIVE, NO_INDEX] = [4, 5, 4];

const numberOf = (operand: MachineOperand): number => (operand as Register).number;

export class Encoder {
  #bytes = new Uint8Array(2 ** 12);
  #size = 0;
  /** The byte offsets of labels and routines. */
  readonly #places = new Map<MachineOperand, number>();
  readonly #extents = new Map<Routine, [start: number, end: number]>();
  /** Each ends with a 32-bit distance to its target. */
  readonly #branches: { end: number; target: MachineOperand }[] = [];
  /** The offsets of displacements that refer to the constants, which `finish` puts in front of the code. */
  readonly #constantUses: number[] = [];

  routine(routine: Routine, instructions: readonly MachineInstruction[]): void {
    this.#reserve(ROUTINE_ALIGNMENT + instructions.length * LONGEST_INSTRUCTION);
    while (this.#size % ROUTINE_ALIGNMENT > 0) this.#byte(TRAP);
    const start = this.#size;
    for (let place = 0; place < instructions.length; place++) {
      const { form, operands, prefix } = instructions[place];
      if (!form) this.#places.set(operands[0], this.#size);
      else if (!form.isCopy || numberOf(operands[0]) !== numberOf(operands[1])) this.#encode(form, operands, prefix);
    }
    this.#places.set(routine, start);
    this.#extents.set(routine, [start, this.#size]);
  }

  finish({ words }: ConstantPool): MachineCode {
    const origin = Math.ceil((4 * words.length) / ROUTINE_ALIGNMENT) * ROUTINE_ALIGNMENT;
    const bytes = new Uint8Array(origin + this.#size);
    new Int32Array(bytes.buffer, 0, words.length).set(words);
    bytes.set(this.#bytes.subarray(0, this.#size), origin);
    const code = new DataView(bytes.buffer, origin);
    for (const place of this.#constantUses) code.setInt32(place, code.getInt32(place, true) - origin, true);
    for (const { end, target } of this.#branches) {
      const place = this.#places.get(target);
      if (place === undefined) throw new Error('A routine jumps to a label that it never marks.');
      code.setInt32(end - 4, place - end, true);
    }
    for (const [routine, [start, end]] of this.#extents) this.#extents.set(routine, [origin + start, origin + end]);
    return { bytes, extents: this.#extents };
  }

  #encode(form: Form, operands: readonly MachineOperand[], prefix: MachineInstruction['prefix']): void {
    const { fields } = form;
    let reg = form.extension;
    let vvvv = 0;
    let inOpcode = 0;
    let rm: Register | MemoryOperand | undefined;
    for (let place = 0; place < fields.length; place++) {
      const field = fields[place];
      if (field === 'reg') reg = numberOf(operands[place]);
      else if (field === 'rm') rm = operands[place] as Register | MemoryOperand;
      else if (field === 'vvvv') vvvv = numberOf(operands[place]);
      else if (field === 'opcode') inOpcode = numberOf(operands[place]);
    }
    // X and B hold the high bits of the register numbers in `rm`. A gather's index has a fifth bit, in V'.
    let xb = inOpcode >> 3;
    if (rm?.kind === 'register') xb = rm.number >> 3;
    else if (rm?.base) {
      const index = rm.index ? rm.index.number : 0;
      xb = ((index >> 2) & 2) | (rm.base.number >> 3);
      vvvv |= index & 16;
    }
    const rxb = ((reg >> 1) & 4) | xb;
    if (form.encoding === 'evex') this.#evex(form, rxb, reg, vvvv, prefix);
    else if (form.encoding === 'vex') this.#vex(form, rxb, vvvv);
    else this.#legacy(form, rxb, prefix);
    this.#byte(form.opcode | (inOpcode & 7));

    if (rm?.kind === 'register') this.#byte(DIRECT | ((reg & 7) << 3) | (rm.number & 7));
    else if (rm) this.#address(rm, (reg & 7) << 3, form.displacementUnit);
    const addressEnd = this.#size;
    if (fields.length > 0) this.#trailer(fields[fields.length - 1], operands[fields.length - 1]);
    if (rm?.kind === 'memory' && !rm.base) {
      // The distance counts from the end of the whole instruction.
      this.#wordAt(addressEnd - 4, rm.offset - this.#size);
      this.#constantUses.push(addressEnd - 4);
    }
  }

  #legacy(form: Form, rxb: number, prefix: MachineInstruction['prefix']): void {
    if (prefix === 'lock') this.#byte(LOCK);
    if (form.prefix > 0) this.#byte(LEGACY_PREFIXES[form.prefix]);
    if (form.wide || rxb) this.#byte(REX | (form.wide << 3) | rxb);
    if (form.map > 0) this.#byte(ESCAPE);
  }

  // Both vector prefixes store the bits of register numbers inverted.
  #vex({ map, wide, length, prefix }: Form, rxb: number, vvvv: number): void {
    const last = ((~vvvv & 15) << 3) | (length << 2) | prefix;
    if (map === 1 && !wide && (rxb & 3) === 0) {
      this.#byte(VEX2);
      this.#byte(((~rxb & 4) << 5) | last);
    } else {
      this.#byte(VEX3);
      this.#byte(((~rxb & 7) << 5) | map);
      this.#byte((wide << 7) | last);
    }
  }

  #evex(form: Form, rxb: number, reg: number, vvvv: number, masking: MachineInstruction['prefix']): void {
    this.#byte(EVEX);
    this.#byte(((~rxb & 7) << 5) | (~reg & 16) | form.map);
    this.#byte((form.wide << 7) | ((~vvvv & 15) << 3) | 4 | form.prefix);
    this.#byte((masking === 'zeroing' ? 0x80 : 0) | (form.length << 5) | ((~vvvv & 16) >> 1) | (masking ? 1 : 0));
  }

  #address({ base, index, offset }: MemoryOperand, regBits: number, unit: number): void {
    if (!base) {
      this.#byte(NO_DISPLACEMENT | regBits | RIP_RELATIVE);
      this.#word(0);
      return;
    }
    const baseBits = base.number & 7;
    const units = (offset / unit) | 0;
    let mode = units * unit === offset && units >= -128 && units < 128 ? BYTE_DISPLACEMENT : WORD_DISPLACEMENT;
    if (offset === 0 && baseBits !== RIP_RELATIVE) mode = NO_DISPLACEMENT;
    if (index || baseBits === SIB_FOLLOWS) {
      this.#byte(mode | regBits | SIB_FOLLOWS);
      this.#byte(((index ? index.number & 7 : NO_INDEX) << 3) | baseBits);
    } else this.#byte(mode | regBits | baseBits);
    if (mode === BYTE_DISPLACEMENT) this.#byte(units);
    else if (mode === WORD_DISPLACEMENT) this.#word(offset);
  }

  /** Writes the last operand, if it is encoded at the instruction's end. */
  #trailer(field: Form['fields'][number], operand: MachineOperand): void {
    if (field === 'high') this.#byte(numberOf(operand) << 4);
    else if (field === 'distance') {
      this.#word(0);
      this.#branches.push({ end: this.#size, target: operand });
    } else if (typeof operand === 'number') {
      if (!Number.isInteger(operand)) throw new RangeError(`An instruction needs a whole number, and got ${operand}.`);
      if (field === 'imm8') this.#byte(operand);
      else this.#word(operand);
      if (field === 'imm64') this.#word(Math.floor(operand / 2 ** 32));
    }
  }

  #reserve(bytes: number): void {
    if (this.#size + bytes <= this.#bytes.length) return;
    const larger = new Uint8Array(2 * (this.#size + bytes));
    larger.set(this.#bytes);
    this.#bytes = larger;
  }

  #byte(value: number): void {
    this.#bytes[this.#size++] = value;
  }

  #word(value: number): void {
    this.#wordAt(this.#size, value);
    this.#size += 4;
  }

  #wordAt(place: number, value: number): void {
    for (let byte = 0; byte < 4; byte++) this.#bytes[place + byte] = value >> (8 * byte);
  }
}
