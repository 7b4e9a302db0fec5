/** Reads a routine's bytes with iced-x86, into plain descriptions of its instructions. */
import iced from 'iced-x86';
import { bytesAt, LANES, Memory, NO_SCALAR } from './state.ts';

const { OpKind, Register } = iced;
const PAGE_BYTES = 4096;

export type Operand =
  | { readonly kind: 'scalar' | 'vector' | 'mask'; readonly number: number; readonly bytes: number }
  | { readonly kind: 'immediate'; readonly value: bigint }
  | { readonly kind: 'target'; readonly value: number }
  | Memory;

export interface Decoded {
  readonly code: string;
  readonly mnemonic: string;
  readonly operands: readonly Operand[];
  /** The number of the mask register that it runs under, or 0. */
  readonly mask: number;
  readonly isZeroing: boolean;
  readonly start: number;
  readonly end: number;
}

const FAMILIES = [
  { first: Register.EAX, count: 16, kind: 'scalar', bytes: 4 },
  { first: Register.RAX, count: 16, kind: 'scalar', bytes: 8 },
  { first: Register.XMM0, count: 32, kind: 'vector', bytes: 16 },
  { first: Register.YMM0, count: 32, kind: 'vector', bytes: 32 },
  { first: Register.ZMM0, count: 32, kind: 'vector', bytes: 64 },
  { first: Register.K0, count: 8, kind: 'mask', bytes: 2 },
] as const;

function registerOf(register: iced.Register): Extract<Operand, { number: number }> {
  const family = FAMILIES.find(({ first, count }) => register >= first && register < first + count);
  if (!family) throw new Error(`The emulator has no register ${Register[register]}.`);
  return { kind: family.kind, number: register - family.first, bytes: family.bytes };
}

function memoryOf(instruction: iced.Instruction): Memory {
  const { memoryBase, memoryIndex } = instruction;
  // For an address relative to rip, the decoder has already added rip to the displacement.
  const base = memoryBase === Register.RIP ? undefined : registerOf(memoryBase);
  const index = memoryIndex === Register.None ? undefined : registerOf(memoryIndex);
  if (instruction.memoryIndexScale !== 1 || base?.bytes === 4 || instruction.hasSegmentPrefix) {
    throw new Error(`The emulator cannot address memory as in ${instruction}.`);
  }
  return new Memory({
    bytes: iced.MemorySizeExt.size(instruction.memorySize),
    base: base?.number ?? NO_SCALAR,
    index: index?.kind === 'scalar' ? index.number : NO_SCALAR,
    offsets: index?.kind === 'vector' ? index.number * LANES : undefined,
    displacement: Number(BigInt.asIntN(64, instruction.memoryDisplacement)),
  });
}

function operandOf(instruction: iced.Instruction, place: number): Operand {
  const kind = instruction.opKind(place);
  if (kind === OpKind.Register) return registerOf(instruction.opRegister(place));
  if (kind === OpKind.Memory) return memoryOf(instruction);
  if (kind === OpKind.NearBranch64) return { kind: 'target', value: Number(instruction.nearBranch64) };
  return { kind: 'immediate', value: BigInt.asIntN(64, instruction.immediate(place)) };
}

function describe(instruction: iced.Instruction, start: number): Decoded {
  if (instruction.isBroadcast || instruction.suppressAllExceptions || instruction.roundingControl) {
    throw new Error(`The emulator cannot run ${instruction}.`);
  }
  const operands: Operand[] = [];
  for (let place = 0, count = instruction.opCount; place < count; place++) operands.push(operandOf(instruction, place));
  return {
    code: iced.Code[instruction.code],
    mnemonic: iced.Mnemonic[instruction.mnemonic],
    operands,
    mask: instruction.hasOpMask ? instruction.opMask - Register.K0 : 0,
    isZeroing: instruction.zeroingMasking,
    start,
    end: start + instruction.length,
  };
}

/** Up to the first `ret`. A page is read only once the code is known to go on into it. */
export function decodeRoutine(address: number): Decoded[] {
  const decoded: Decoded[] = [];
  const instruction = new iced.Instruction();
  for (let start = address, limit = address - (address % PAGE_BYTES) + PAGE_BYTES; ; limit += PAGE_BYTES) {
    const decoder = new iced.Decoder(64, bytesAt(start, limit - start), iced.DecoderOptions.None);
    decoder.ip = BigInt(start);
    for (decoder.decodeOut(instruction); !instruction.isInvalid; decoder.decodeOut(instruction)) {
      const last = describe(instruction, start);
      decoded.push(last);
      start = last.end;
      if (last.mnemonic !== 'Ret') continue;
      decoder.free();
      instruction.free();
      return decoded;
    }
    const isCutOff = decoder.lastError === iced.DecoderError.NoMoreBytes;
    decoder.free();
    if (!isCutOff) throw new Error(`The bytes at 0x${start.toString(16)} are no valid instruction.`);
  }
}
