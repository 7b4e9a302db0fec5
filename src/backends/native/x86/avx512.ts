/**
 * The renderer for AVX-512 (F, DQ and VL): 32 registers of 16 lanes. The mask k1 never lives past an operation.
 * The operations on pairs also need BF16 and BW.
 */
import { Scalar, words } from '../vector/language.ts';
import { type Assembly, fixed } from './machine.ts';
import { accumulating, instructionSetOf, type Rendering, withImmediate } from './render.ts';

const LOAD = 'EVEX_Vmovups_zmm_k1z_zmmm512';
const STORE = 'EVEX_Vmovups_zmmm512_k1z_zmm';
const COMPARE = 'EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae';
const ROUND = 'EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae';
const WIDEN = 'EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae';
const MASK = fixed(1);
/** For each lane, the indices of its two halves among 32 converted values, of which the low ones come first. */
const INTERLEAVED = words(...Array.from({ length: 16 }, (_, lane) => lane | ((16 + lane) << 16)));

const binary = (mnemonic: string, ending = 'b32'): string => `EVEX_${mnemonic}_zmm_k1z_zmm_zmmm512${ending}`;

const comparing =
  (code: string, ...predicate: number[]): Rendering =>
  (asm, out, a, b) => {
    asm.emit(code, MASK, a, b, ...predicate);
    asm.emit('EVEX_Vpmovm2d_zmm_kr', out, MASK);
  };

function maskFirstLanes(asm: Assembly, lanes: number): void {
  asm.emit('VEX_Kmovw_kr_km16', MASK, words(2 ** lanes - 1));
}

export const avx512 = instructionSetOf({
  name: 'AVX-512',
  file: { vectors: 32, vectorBytes: 64, vectorLoad: LOAD, vectorStore: STORE },
  operations: {
    add: binary('Vaddps', 'b32_er'),
    sub: binary('Vsubps', 'b32_er'),
    mul: binary('Vmulps', 'b32_er'),
    div: binary('Vdivps', 'b32_er'),
    min: binary('Vminps', 'b32_sae'),
    max: binary('Vmaxps', 'b32_sae'),
    multiplyAdd: accumulating(binary('Vfmadd231ps', 'b32_er')),
    sqrt: 'EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er',
    round: withImmediate(ROUND, 8),
    floor: withImmediate(ROUND, 9),
    ceil: withImmediate(ROUND, 10),
    equal: comparing(COMPARE, 0x00),
    less: comparing(COMPARE, 0x11),
    lessOrEqual: comparing(COMPARE, 0x12),
    copy: LOAD,
    and: binary('Vandps'),
    andNot: binary('Vandnps'),
    or: binary('Vorps'),
    xor: binary('Vxorps'),
    select(asm, out, truth, ifTrue, ifFalse) {
      const chosen = asm.vector(LOAD, truth);
      asm.emit(binary('Vpternlogd', 'b32_imm8'), chosen, ifTrue, ifFalse, 0xca);
      asm.emit(LOAD, out, chosen);
    },
    addInt: binary('Vpaddd'),
    subInt: binary('Vpsubd'),
    mulInt: binary('Vpmulld'),
    minInt: binary('Vpminsd'),
    maxInt: binary('Vpmaxsd'),
    equalInt: comparing('EVEX_Vpcmpeqd_kr_k1_zmm_zmmm512b32'),
    greaterInt: comparing('EVEX_Vpcmpgtd_kr_k1_zmm_zmmm512b32'),
    toInt: 'EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae',
    toFloat: 'EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er',
    zipLow: binary('Vunpcklps'),
    zipHigh: binary('Vunpckhps'),
    zipPairsLow: binary('Vunpcklpd', 'b64'),
    zipPairsHigh: binary('Vunpckhpd', 'b64'),
    widenLow: WIDEN,
    widenHigh: (asm, out, value) =>
      asm.emit(WIDEN, out, asm.vector('EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8', value, 1)),
    multiplyAddDoubles: accumulating(binary('Vfmadd231pd', 'b64_er')),
    pairUp: (asm, out, low, high) =>
      asm.emit(binary('Vpermw', ''), out, INTERLEAVED, asm.vector(binary('Vcvtne2ps2bf16'), high, low)),
    dotPairs: accumulating(binary('Vdpbf16ps')),
    shiftLeft: 'EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8',
    shiftRight: 'EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8',
    swapLanes(asm, out, value, distance) {
      const order = distance === 1 || distance === 4 ? 0xb1 : 0x4e;
      if (distance === 4 || distance === 8) asm.emit(binary('Vshuff32x4', 'b32_imm8'), out, value, value, order);
      else asm.emit('EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8', out, value, order);
    },
  },
  load(asm, { out, from, lanes }) {
    if (lanes < 16) maskFirstLanes(asm, lanes);
    asm.prefixed(lanes < 16 ? 'zeroing' : undefined, LOAD, out, from);
  },
  broadcast(asm, { out, from }) {
    asm.emit(from instanceof Scalar ? 'EVEX_Vpbroadcastd_zmm_k1z_r32' : 'EVEX_Vbroadcastss_zmm_k1z_xmmm32', out, from);
  },
  gather(asm, { out, from, stride, lanes }) {
    const scattered = asm.scattered(from, words(...Array.from({ length: 16 }, (_, lane) => lane * stride)));
    asm.emit(LOAD, out, words(0));
    maskFirstLanes(asm, lanes);
    asm.prefixed('merging', 'EVEX_Vgatherdps_zmm_k1_vm32z', out, scattered);
  },
  loadQuads(asm, { out, from: [first, ...others] }) {
    asm.emit('EVEX_Vmovups_xmm_k1z_xmmm128', out, first);
    for (const [place, from] of others.entries()) {
      asm.emit('EVEX_Vinsertf32x4_zmm_k1z_zmm_xmmm128_imm8', out, out, from, place + 1);
    }
  },
  store(asm, { to, value, lanes }) {
    if (lanes < 16) maskFirstLanes(asm, lanes);
    asm.prefixed(lanes < 16 ? 'merging' : undefined, STORE, to, value);
  },
  firstLane(asm, { out, value }) {
    const unsigned = new Scalar();
    asm.emit('EVEX_Vmovd_rm32_xmm', unsigned, value);
    asm.emit('Movsxd_r64_rm32', out, unsigned);
  },
  branchIfZero(asm, { value, to }) {
    asm.emit('EVEX_Vptestmd_kr_k1_zmm_zmmm512b32', MASK, value, value);
    asm.emit('VEX_Kortestw_kr_kr', MASK, MASK);
    asm.emit('Je_rel32_64', to);
  },
});
