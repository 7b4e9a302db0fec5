/** The renderer for AVX2 with FMA: 16 registers of 8 lanes. */
import { type Address, after, type Constant, Scalar, words } from '../vector/language.ts';
import { type Assembly, isMemory, type Operand } from './machine.ts';
import { accumulating, instructionSetOf, withImmediate } from './render.ts';

const LOAD = 'VEX_Vmovups_ymm_ymmm256';
const STORE = 'VEX_Vmovups_ymmm256_ymm';
const COMPARE = 'VEX_Vcmpps_ymm_ymm_ymmm256_imm8';
const ROUND = 'VEX_Vroundps_ymm_ymmm256_imm8';
const WIDEN = 'VEX_Vcvtps2pd_ymm_xmmm128';

const binary = (mnemonic: string): string => `VEX_${mnemonic}_ymm_ymm_ymmm256`;
const byLane = (word: (lane: number) => number): Constant =>
  words(...Array.from({ length: 8 }, (_, lane) => word(lane)));
const firstLanes = (count: number): Constant => byLane((lane) => (lane < count ? -1 : 0));

function upperHalf(asm: Assembly, value: Operand): Operand {
  const whole = isMemory(value) ? asm.vector(LOAD, value) : value;
  return asm.vector('VEX_Vextractf128_xmmm128_ymm_imm8', whole, 1);
}

/** Stores in pieces of four, two and one, since a masked store is slow on AMD's processors. */
function storeLanes(asm: Assembly, to: Address, value: Operand, lanes: number): void {
  if (lanes === 8) asm.emit(STORE, to, value);
  else if (lanes >= 4) {
    asm.emit('VEX_Vmovups_xmmm128_xmm', to, value);
    if (lanes > 4) storeLanes(asm, after(to, 16), upperHalf(asm, value), lanes - 4);
  } else {
    asm.emit(lanes === 1 ? 'VEX_Vmovss_m32_xmm' : 'VEX_Vmovsd_m64_xmm', to, value);
    if (lanes === 3) asm.emit('VEX_Vextractps_rm32_xmm_imm8', after(to, 8), value, 2);
  }
}

const PLAIN_LOADS: Readonly<Record<number, string>> = {
  1: 'VEX_Vmovss_xmm_m32',
  2: 'VEX_Vmovsd_xmm_m64',
  4: 'VEX_Vmovups_xmm_xmmm128',
  8: LOAD,
};

export const avx2 = instructionSetOf({
  name: 'AVX2',
  file: { vectors: 16, vectorBytes: 32, vectorLoad: LOAD, vectorStore: STORE },
  operations: {
    add: binary('Vaddps'),
    sub: binary('Vsubps'),
    mul: binary('Vmulps'),
    div: binary('Vdivps'),
    min: binary('Vminps'),
    max: binary('Vmaxps'),
    multiplyAdd: accumulating(binary('Vfmadd231ps')),
    sqrt: 'VEX_Vsqrtps_ymm_ymmm256',
    round: withImmediate(ROUND, 8),
    floor: withImmediate(ROUND, 9),
    ceil: withImmediate(ROUND, 10),
    equal: withImmediate(COMPARE, 0x00),
    less: withImmediate(COMPARE, 0x11),
    lessOrEqual: withImmediate(COMPARE, 0x12),
    copy: LOAD,
    and: binary('Vandps'),
    andNot: binary('Vandnps'),
    or: binary('Vorps'),
    xor: binary('Vxorps'),
    select: (asm, out, truth, ifTrue, ifFalse) =>
      asm.emit('VEX_Vblendvps_ymm_ymm_ymmm256_ymm', out, ifFalse, ifTrue, truth),
    addInt: binary('Vpaddd'),
    subInt: binary('Vpsubd'),
    mulInt: binary('Vpmulld'),
    minInt: binary('Vpminsd'),
    maxInt: binary('Vpmaxsd'),
    equalInt: binary('Vpcmpeqd'),
    greaterInt: binary('Vpcmpgtd'),
    toInt: 'VEX_Vcvttps2dq_ymm_ymmm256',
    toFloat: 'VEX_Vcvtdq2ps_ymm_ymmm256',
    zipLow: binary('Vunpcklps'),
    zipHigh: binary('Vunpckhps'),
    zipPairsLow: binary('Vunpcklpd'),
    zipPairsHigh: binary('Vunpckhpd'),
    widenLow: WIDEN,
    widenHigh: (asm, out, value) => asm.emit(WIDEN, out, upperHalf(asm, value)),
    multiplyAddDoubles: accumulating(binary('Vfmadd231pd')),
    shiftLeft: 'VEX_Vpslld_ymm_ymm_imm8',
    shiftRight: 'VEX_Vpsrld_ymm_ymm_imm8',
    swapLanes(asm, out, value, distance) {
      if (distance === 4) asm.emit('VEX_Vperm2f128_ymm_ymm_ymmm256_imm8', out, value, value, 1);
      else asm.emit('VEX_Vpermilps_ymm_ymmm256_imm8', out, value, distance === 1 ? 0xb1 : 0x4e);
    },
  },
  load(asm, { out, from, lanes }) {
    if (PLAIN_LOADS[lanes]) asm.emit(PLAIN_LOADS[lanes], out, from);
    else asm.emit('VEX_Vmaskmovps_ymm_ymm_m256', out, firstLanes(lanes), from);
  },
  broadcast(asm, { out, from }) {
    if (from instanceof Scalar) asm.emit('VEX_Vbroadcastss_ymm_xmm', out, asm.vector('VEX_Vmovd_xmm_rm32', from));
    else asm.emit('VEX_Vbroadcastss_ymm_m32', out, from);
  },
  gather(asm, { out, from, stride, lanes }) {
    const offsets = byLane((lane) => lane * stride);
    const scattered = asm.scattered(from, offsets);
    asm.emit(LOAD, out, words(0));
    asm.emit('VEX_Vgatherdps_ymm_vm32y_ymm', out, scattered, firstLanes(lanes));
  },
  loadQuads(asm, { out, from: [low, high] }) {
    asm.emit('VEX_Vinsertf128_ymm_ymm_xmmm128_imm8', out, asm.vector(PLAIN_LOADS[4], low), high, 1);
  },
  store: (asm, { to, value, lanes }) => storeLanes(asm, to, value, lanes),
  firstLane(asm, { out, value }) {
    const unsigned = new Scalar();
    asm.emit('VEX_Vmovd_rm32_xmm', unsigned, value);
    asm.emit('Movsxd_r64_rm32', out, unsigned);
  },
  branchIfZero(asm, { value, to }) {
    asm.emit('VEX_Vptest_ymm_ymmm256', value, value);
    asm.emit('Je_rel32_64', to);
  },
});
