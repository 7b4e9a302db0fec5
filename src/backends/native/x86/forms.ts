/** What each x86 instruction does with its operands, and how it is encoded, from the tables of iced-x86. */
import { iced } from './iced.ts';

/** The field of the encoding that holds an operand. `high` is the upper half of a last byte. */
export type Field = 'reg' | 'rm' | 'vvvv' | 'opcode' | 'high' | 'imm8' | 'imm32' | 'imm64' | 'distance';

export interface Form {
  /** The instruction's `Code` in iced-x86. */
  readonly name: string;
  readonly fields: readonly Field[];
  /** The operand that may be in memory, or -1. */
  readonly memory: number;
  readonly readsFirst: boolean;
  readonly writesFirst: boolean;
  readonly writesSecond: boolean;
  /** Whether the instruction may clobber any register. */
  readonly clobbers: boolean;
  /** Whether the instruction copies a whole register. */
  readonly isCopy: boolean;

  readonly encoding: 'legacy' | 'vex' | 'evex';
  /** As the vector encodings number them: none, 66, F3 or F2; and none, 0F, 0F38 or 0F3A. */
  readonly prefix: number;
  readonly map: number;
  readonly opcode: number;
  /** The part of the opcode that is encoded in the field `reg`, or 0. */
  readonly extension: number;
  /** The bits W and L. */
  readonly wide: number;
  readonly length: number;
  /** The scale of a one-byte displacement (EVEX's disp8*N). */
  readonly displacementUnit: number;
}

const FIELDS: readonly (readonly [RegExp, Field])[] = [
  [/_reg$/, 'reg'],
  [/_rm$|mem/, 'rm'],
  [/_vvvv$/, 'vvvv'],
  [/_opcode$/, 'opcode'],
  [/_is4$/, 'high'],
  [/^imm8$/, 'imm8'],
  [/^imm32/, 'imm32'],
  [/^imm64$/, 'imm64'],
  [/^br64_4$/, 'distance'],
];

function fieldOf(kind: string): Field {
  const found = FIELDS.find(([pattern]) => pattern.test(kind));
  if (!found) throw new Error(`The encoder knows no operands of the kind ${kind}.`);
  return found[1];
}

function describe(name: string): Form {
  const { Code, CodeExt, EncodingKind, MandatoryPrefix, MemorySizeExt, OpCodeOperandKind } = iced;
  const info = CodeExt.opCode(Code[name as keyof typeof Code]);
  const kinds = Array.from({ length: info.opCount }, (_, place) => OpCodeOperandKind[info.opKind(place)]);
  const [mnemonic] = name.replace(/^E?VEX_/, '').split('_');
  const onlyReads = /^(Cmp|Call|Vptest|Push)$/.test(mnemonic);
  const modifies = /^(Add|Sub|And|Sar|Shl|Cmov.*|Vfmadd.*|Vdpbf16ps|Vgather.*|Vpternlogd)$/.test(mnemonic);
  const encoding =
    info.encoding === EncodingKind.Legacy ? 'legacy' : info.encoding === EncodingKind.VEX ? 'vex' : 'evex';
  const form: Form = {
    name,
    fields: kinds.map(fieldOf),
    memory: kinds.findIndex((kind) => kind.includes('mem')),
    readsFirst: onlyReads || modifies || name === 'Imul_r64_rm64',
    writesFirst: !onlyReads,
    writesSecond: mnemonic === 'Xadd',
    clobbers: /^(Call|Syscall|Rdtsc)$/.test(mnemonic),
    isCopy: /^(Mov_r64_rm64|VEX_Vmovups_ymm_ymmm256|EVEX_Vmovups_zmm_k1z_zmmm512)$/.test(name),
    encoding,
    prefix: [MandatoryPrefix.P66, MandatoryPrefix.PF3, MandatoryPrefix.PF2].indexOf(info.mandatoryPrefix) + 1,
    map: info.table,
    opcode: info.opCode,
    extension: info.isGroup ? info.groupIndex : 0,
    wide: encoding === 'legacy' ? Number(info.operandSize === 64 && !info.defaultOpSize64) : info.W,
    length: info.L,
    displacementUnit: encoding === 'evex' ? MemorySizeExt.size(info.memorySize) : 1,
  };
  info.free();
  return form;
}

const forms = new Map<string, Form>();

export function formOf(name: string): Form {
  let form = forms.get(name);
  if (!form) {
    form = describe(name);
    forms.set(name, form);
  }
  return form;
}
