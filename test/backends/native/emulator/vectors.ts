/** The vector and mask instructions, after Intel's manual. */
import {
  combineFloats,
  combineInts,
  floatAt,
  multiplyAddDoubles,
  multiplyAddFloats,
  ON_FLOATS,
  ON_INTS,
  PREDICATES,
  ROUNDINGS,
  ternaryLogic,
} from './arithmetic.ts';
import { convertToBfloat16, dotPairs, permuteWords } from './bfloat16.ts';
import type { Decoded, Operand } from './decode.ts';
import type { Memory, Step } from './state.ts';
import * as state from './state.ts';

// Vitest makes each use of an import a call to a getter, which is too slow for these loops.
const { cpu, doubles, floats, halves, ints, LANES, masks, RESULT_VECTOR, SPARE_VECTOR } = state;

function numberOf(operand: Operand): number {
  if (!('number' in operand)) throw new Error(`The emulator expected a register, and not this ${operand.kind}.`);
  return operand.number;
}

const firstLaneOf = (operand: Operand): number =>
  operand.kind === 'memory' ? SPARE_VECTOR : numberOf(operand) * LANES;
const lanesOf = (operand: Operand): number => (operand as Memory).bytes / 4;

function load(to: number, memory: Memory): void {
  const place = memory.locate();
  const { view, bytes } = memory;
  for (let lane = 0; lane < bytes >> 2; lane++) ints[to + lane] = view.getInt32(place + 4 * lane, true);
}

function copy(to: number, from: number): void {
  for (let lane = 0; lane < LANES; lane++) ints[to + lane] = ints[from + lane];
}

/** A lane that the mask leaves out is neither read nor written, so it cannot fault. */
function moveStep({ operands: [to, from], mask, isZeroing }: Decoded): Step {
  const [out, source, lanes] = [firstLaneOf(to), firstLaneOf(from), lanesOf(to)];
  if (to.kind === 'memory') {
    return () => {
      const place = to.locate();
      const chosen = mask ? masks[mask] : -1;
      for (let lane = 0; lane < lanes; lane++) {
        if ((chosen >> lane) & 1) to.view.setInt32(place + 4 * lane, ints[source + lane], true);
      }
    };
  }
  if (!mask && lanes === LANES) return from.kind === 'memory' ? () => load(out, from) : () => copy(out, source);
  return () => {
    const place = from.kind === 'memory' ? from.locate() : 0;
    const chosen = mask ? masks[mask] : -1;
    for (let lane = 0; lane < LANES; lane++) {
      if (lane < lanes && (chosen >> lane) & 1) {
        ints[out + lane] = from.kind === 'memory' ? from.view.getInt32(place + 4 * lane, true) : ints[source + lane];
      } else if (lane >= lanes || isZeroing) ints[out + lane] = 0;
    }
  };
}

function gatherStep({ operands, mask }: Decoded): Step | undefined {
  const [out, memory] = [firstLaneOf(operands[0]), operands[1] as Memory];
  const { offsets } = memory;
  // A real processor refuses these too.
  if (!mask || offsets === undefined || offsets === out) return undefined;
  return () => {
    for (let lane = 0; lane < LANES; lane++) {
      if (!((masks[mask] >> lane) & 1)) continue;
      const place = memory.seek(memory.address() + ints[offsets + lane]);
      ints[out + lane] = memory.view.getInt32(place, true);
    }
    masks[mask] = 0;
  };
}

/** The instructions whose result is no whole vector. */
function narrowStep({ mnemonic, operands }: Decoded, immediate: number): Step | undefined {
  const [to, first, second] = operands;
  const maskWhere = (holds: (a: number, b: number) => boolean): Step => {
    const [out, a, b] = [numberOf(to), firstLaneOf(first), firstLaneOf(second)];
    return () => {
      let bits = 0;
      for (let lane = 0; lane < LANES; lane++) if (holds(a + lane, b + lane)) bits |= 1 << lane;
      masks[out] = bits;
    };
  };
  if (mnemonic === 'Kortestw') {
    return () => {
      const bits = masks[numberOf(to)] | masks[numberOf(first)];
      cpu.flags = { isEqual: bits === 0, isBelow: bits === 0xffff, isLess: false };
    };
  }
  if (mnemonic === 'Kmovw' && to.kind === 'mask' && first.kind === 'memory') {
    return () => {
      const place = first.locate();
      masks[to.number] = first.view.getUint16(place, true);
    };
  }
  if (mnemonic === 'Vmovd' && to.kind === 'scalar') {
    return () => {
      halves[2 * to.number] = ints[firstLaneOf(first)];
      halves[2 * to.number + 1] = 0;
    };
  }
  if (mnemonic === 'Vextractf64x4' && to.kind === 'vector') {
    return () => {
      const [out, half] = [firstLaneOf(to), firstLaneOf(first) + 8 * (immediate & 1)];
      ints.copyWithin(out, half, half + 8).fill(0, out + 8, out + LANES);
    };
  }
  if (to.kind !== 'mask' || !second || lanesOf(first) !== LANES) return undefined;
  const predicate = PREDICATES[immediate & 15];
  if (mnemonic === 'Vcmpps' && predicate) return maskWhere((a, b) => predicate(floatAt(a), floatAt(b)));
  if (mnemonic === 'Vpcmpeqd') return maskWhere((a, b) => ints[a] === ints[b]);
  if (mnemonic === 'Vpcmpgtd') return maskWhere((a, b) => ints[a] > ints[b]);
  return mnemonic === 'Vptestmd' ? maskWhere((a, b) => (ints[a] & ints[b]) !== 0) : undefined;
}

/** The instructions that only move lanes, by where each lane of the result comes from. */
function originOf(mnemonic: string, a: number, b: number, immediate: number): ((lane: number) => number) | undefined {
  const quad = (lane: number): number => lane & ~3;
  const field = (place: number): number => (immediate >> (2 * place)) & 3;
  const origins: Record<string, (lane: number) => number> = {
    Vunpcklps: (lane) => (lane & 1 ? b : a) + quad(lane) + ((lane & 3) >> 1),
    Vunpckhps: (lane) => (lane & 1 ? b : a) + quad(lane) + 2 + ((lane & 3) >> 1),
    Vunpcklpd: (lane) => (lane & 2 ? b : a) + quad(lane) + (lane & 1),
    Vunpckhpd: (lane) => (lane & 2 ? b : a) + quad(lane) + 2 + (lane & 1),
    Vshuff32x4: (lane) => (lane < 8 ? a : b) + 4 * field(lane >> 2) + (lane & 3),
    Vinsertf32x4: (lane) => (lane >> 2 === field(0) ? b + (lane & 3) : a + lane),
    Vpermilps: (lane) => a + quad(lane) + field(lane & 3),
  };
  return origins[mnemonic];
}

function unaryStep(mnemonic: string, out: number, a: number, immediate: number): Step | undefined {
  const fill =
    (lanes: Int32Array | Float32Array, compute: (place: number) => number): Step =>
    () => {
      for (let lane = 0; lane < LANES; lane++) lanes[out + lane] = compute(a + lane);
    };
  switch (mnemonic) {
    case 'Vbroadcastss':
      return () => {
        const word = ints[a];
        for (let lane = 0; lane < LANES; lane++) ints[out + lane] = word;
      };
    case 'Vsqrtps':
      return fill(floats, (place) => Math.sqrt(floatAt(place)));
    case 'Vrndscaleps':
      // The high bits ask for binary places to keep, and bit 2 for the rounding of MXCSR.
      return immediate & 0xf4 ? undefined : fill(floats, (place) => ROUNDINGS[immediate & 3](floatAt(place)));
    case 'Vcvttps2dq':
      return fill(ints, (place) => (Math.abs(floats[place]) < 2 ** 31 ? floats[place] | 0 : -(2 ** 31)));
    case 'Vcvtdq2ps':
      return fill(floats, (place) => ints[place]);
    case 'Vpslld':
      return fill(ints, (place) => (immediate > 31 ? 0 : ints[place] << immediate));
    case 'Vpsrld':
      return fill(ints, (place) => (immediate > 31 ? 0 : ints[place] >>> immediate));
    case 'Vcvtps2pd':
      return () => {
        for (let lane = 0; lane < LANES / 2; lane++) doubles[RESULT_VECTOR / 2 + lane] = floatAt(a + lane);
        copy(out, RESULT_VECTOR);
      };
    default:
      return undefined;
  }
}

function wholeStep({ mnemonic, operands }: Decoded, immediate: number): Step | undefined {
  const [to, first, second] = operands.filter(({ kind }) => kind !== 'immediate');
  const out = firstLaneOf(to);
  if (mnemonic === 'Vpbroadcastd' && first.kind === 'scalar') {
    return () => ints.fill(halves[2 * first.number], out, out + LANES);
  }
  if (mnemonic === 'Vpmovm2d') {
    const mask = numberOf(first);
    return () => {
      for (let lane = 0; lane < LANES; lane++) ints[out + lane] = -((masks[mask] >> lane) & 1);
    };
  }
  // These take their counts or their order from a register in forms that the emulator does not know.
  if (second && ['Vpermilps', 'Vpslld', 'Vpsrld'].includes(mnemonic)) return undefined;
  const [a, b] = [firstLaneOf(first), firstLaneOf(second ?? first)];
  if (mnemonic === 'Vfmadd231ps') return () => multiplyAddFloats(out, a, b);
  if (mnemonic === 'Vfmadd231pd') return () => multiplyAddDoubles(out, a, b);
  if (mnemonic === 'Vdpbf16ps') return () => dotPairs(out, a, b);
  if (mnemonic === 'Vcvtne2ps2bf16') return () => convertToBfloat16(out, a, b);
  if (mnemonic === 'Vpermw') return () => permuteWords(out, a, b);
  if (mnemonic === 'Vpternlogd') return () => ternaryLogic(immediate, out, a, b);
  if (ON_FLOATS.has(mnemonic)) return () => combineFloats(mnemonic, out, a, b);
  if (ON_INTS.has(mnemonic)) return () => combineInts(mnemonic, out, a, b);
  const origin = originOf(mnemonic, a, b, immediate);
  if (!origin) return unaryStep(mnemonic, out, a, immediate);
  const origins = Array.from({ length: LANES }, (_, lane) => origin(lane));
  return () => {
    for (let lane = 0; lane < LANES; lane++) ints[RESULT_VECTOR + lane] = ints[origins[lane]];
    copy(out, RESULT_VECTOR);
  };
}

function zeroUpper(): void {
  for (let first = 0; first < 16 * LANES; first += LANES) ints.fill(0, first + 4, first + LANES);
}

export function vectorStep(instruction: Decoded): Step | undefined {
  const { mnemonic, operands, mask } = instruction;
  const [to] = operands;
  if (mnemonic === 'Vzeroupper') return zeroUpper;
  if (mnemonic === 'Vmovups') return moveStep(instruction);
  if (!operands.some(({ kind }) => kind === 'vector' || kind === 'mask')) return undefined;
  const isWhole = to.kind === 'vector' && lanesOf(to) === LANES;
  if (mnemonic === 'Vgatherdps' && isWhole) return gatherStep(instruction);
  if (mask) return undefined;
  const immediate = Number(operands.find((operand) => operand.kind === 'immediate')?.value ?? 0);
  const step = isWhole ? wholeStep(instruction, immediate) : narrowStep(instruction, immediate);
  const memory = operands.find((operand) => operand.kind === 'memory');
  if (!step || !memory || mnemonic === 'Kmovw') return step;
  return () => {
    load(SPARE_VECTOR, memory);
    step();
  };
}
