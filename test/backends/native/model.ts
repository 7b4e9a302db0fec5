/** What the vector language means, in plain JavaScript: the oracle for its renderers. Subnormals are flushed. */
import {
  type Address,
  bitsOf,
  type CountedOp,
  type Instruction,
  type Integer,
  type JumpCondition,
  Routine,
  type Scalar,
  type ScalarOp,
  type Source,
  type Vector,
  type VectorOp,
} from '../../../src/backends/native/vector/language.ts';

const flush = (float: number): number => (Math.abs(float) < 2 ** -126 ? float * 0 : float);
export const floatOf = (word: number): number => new Float32Array(Int32Array.of(word).buffer)[0];
const doublesOf = (lanes: number[]): number[] => [...new Float64Array(Int32Array.from(lanes).buffer)];
const wordsOf = (doubles: number[]): number[] => [...new Int32Array(Float64Array.from(doubles).buffer)];

/** a * b + c in integers, rounded once to so many bits. */
function fused(a: number, b: number, c: number, bits: number): number {
  if (![a, b, c].every(Number.isFinite) || a === 0 || b === 0) return a * b + c;
  const PLACES = 200;
  const [x, y, z] = [a, b, c].map((value) => BigInt(value * 2 ** PLACES));
  const exact = x * y + (z << BigInt(PLACES));
  const size = exact < 0n ? -exact : exact;
  const dropped = BigInt(Math.max(1, size.toString(2).length - bits));
  const rounded = (size + (1n << (dropped - 1n)) - 1n + ((size >> dropped) & 1n)) >> dropped;
  return (exact < 0n ? -1 : 1) * Number(rounded) * 2 ** (Number(dropped) - 2 * PLACES);
}

type Operation = (...operands: number[][]) => number[];
type OnLanes = (...lanes: number[]) => number;

const onInts =
  (compute: OnLanes): Operation =>
  (...operands) =>
    operands[0].map((_, lane) => compute(...operands.map((operand) => operand[lane])) | 0);
const fromFloats = (compute: OnLanes): Operation => onInts((...lanes) => compute(...lanes.map(floatOf).map(flush)));
const onFloats = (compute: OnLanes): Operation => {
  // Whether a result is too small is decided after rounding it to 24 bits.
  const isTiny = (value: number): boolean => Math.abs(Math.fround(value * 2 ** 64)) < 2 ** -62;
  return fromFloats((...lanes) => {
    const value = compute(...lanes);
    return bitsOf(isTiny(value) ? value * 0 : value);
  });
};
/** The places count through four lanes of the first operand, and then those of the second. */
const zipping =
  (...places: number[]): Operation =>
  (a, b) =>
    a.map((_, lane) => (places[lane % 4] < 4 ? a : b)[lane - (lane % 4) + (places[lane % 4] % 4)]);
const widening =
  (half: number): Operation =>
  (a) =>
    wordsOf(
      a
        .slice((half * a.length) / 2, ((half + 1) * a.length) / 2)
        .map(floatOf)
        .map(flush),
    );

export const OPERATIONS: Record<VectorOp, Operation> = {
  add: onFloats((a, b) => a + b),
  sub: onFloats((a, b) => a - b),
  mul: onFloats((a, b) => a * b),
  div: onFloats((a, b) => a / b),
  // biome-ignore-start lint/complexity/useMathMinMax: those treat NaN and signed zeros otherwise
  min: onFloats((a, b) => (a < b ? a : b)),
  max: onFloats((a, b) => (a > b ? a : b)),
  // biome-ignore-end lint/complexity/useMathMinMax: see above
  multiplyAdd: onFloats((a, b, c) => fused(a, b, c, 24)),
  sqrt: onFloats(Math.sqrt),
  floor: onFloats(Math.floor),
  ceil: onFloats(Math.ceil),
  round: onFloats((a) => (Math.abs(a % 1) === 0.5 ? 2 * Math.round(a / 2) : Math.round(a))),
  equal: fromFloats((a, b) => -(a === b)),
  less: fromFloats((a, b) => -(a < b)),
  lessOrEqual: fromFloats((a, b) => -(a <= b)),
  copy: onInts((a) => a),
  and: onInts((a, b) => a & b),
  andNot: onInts((a, b) => ~a & b),
  or: onInts((a, b) => a | b),
  xor: onInts((a, b) => a ^ b),
  select: onInts((truth, a, b) => (truth ? a : b)),
  addInt: onInts((a, b) => a + b),
  subInt: onInts((a, b) => a - b),
  mulInt: onInts(Math.imul),
  minInt: onInts(Math.min),
  maxInt: onInts(Math.max),
  equalInt: onInts((a, b) => -(a === b)),
  greaterInt: onInts((a, b) => -(a > b)),
  toInt: fromFloats((a) => (Math.abs(a) < 2 ** 31 ? Math.trunc(a) : -(2 ** 31))),
  toFloat: onInts(bitsOf),
  zipLow: zipping(0, 4, 1, 5),
  zipHigh: zipping(2, 6, 3, 7),
  zipPairsLow: zipping(0, 1, 4, 5),
  zipPairsHigh: zipping(2, 3, 6, 7),
  widenLow: widening(0),
  widenHigh: widening(1),
  multiplyAddDoubles(...operands) {
    const [a, b, c] = operands.map(doublesOf);
    return wordsOf(a.map((_, lane) => fused(a[lane], b[lane], c[lane], 53)));
  },
};

const COUNTED: Record<CountedOp, (lanes: number[], count: number) => number[]> = {
  shiftLeft: (lanes, count) => lanes.map((word) => word << count),
  shiftRight: (lanes, count) => lanes.map((word) => (word >>> count) | 0),
  swapLanes: (lanes, count) => lanes.map((_, lane) => lanes[lane ^ count]),
};

export const SCALAR_OPERATIONS: Record<ScalarOp, (a: bigint, b: bigint) => bigint> = {
  add: (a, b) => a + b,
  sub: (a, b) => a - b,
  mul: (a, b) => a * b,
  min: (a, b) => [b, a][Number(a < b)],
  max: (a, b) => [b, a][Number(a > b)],
  shiftRight: (a, b) => a >> b,
};

export const CONDITIONS: Record<JumpCondition, (a: bigint, b: bigint) => boolean> = {
  equal: (a, b) => a === b,
  unequal: (a, b) => a !== b,
  less: (a, b) => a < b,
  notLess: (a, b) => a >= b,
  greater: (a, b) => a > b,
  notGreater: (a, b) => a <= b,
  below: (a, b) => BigInt.asUintN(64, a) < BigInt.asUintN(64, b),
  notBelow: (a, b) => BigInt.asUintN(64, a) >= BigInt.asUintN(64, b),
};

/** Runs a routine on `memory`, which stands for the bytes from the address `origin` on. */
export function interpret(routine: Routine, argument: bigint, memory: DataView, origin: number): void {
  const { instructions } = routine;
  const scalars = new Map<Scalar, bigint>([[routine.argument, argument]]);
  const vectors = new Map<Vector, number[]>();
  const labels = new Map(instructions.map((each, place) => [each.is === 'label' && each.label, place]));
  const byLane = (word: (lane: number) => number): number[] =>
    Array.from({ length: routine.lanes }, (_, lane) => word(lane));
  const integer = (value: Integer): bigint =>
    typeof value === 'number' ? BigInt(value) : (scalars.get(value) as bigint);
  const placeOf = ({ base, index, offset }: Address): number =>
    Number(integer(base) + integer(index ?? 0)) + offset - origin;
  const wordAt = (address: Address, bytes = 0): number => memory.getInt32(placeOf(address) + bytes, true);
  const lanesOf = (source: Exclude<Source, number>): number[] => {
    if (source.kind === 'constant') return byLane((lane) => source.words[lane % source.words.length]);
    return source.kind === 'address' ? byLane((lane) => wordAt(source, 4 * lane)) : (vectors.get(source) as number[]);
  };

  function result(step: Instruction): number[] | bigint {
    switch (step.is) {
      case 'vector':
        return OPERATIONS[step.op](...step.operands.map(lanesOf));
      case 'counted':
        return COUNTED[step.op](lanesOf(step.operand), step.count);
      case 'load':
        return byLane((lane) => (lane < step.lanes ? wordAt(step.from, 4 * lane) : 0));
      case 'gather':
        return byLane((lane) => (lane < step.lanes ? wordAt(step.from, step.stride * lane) : 0));
      case 'broadcast':
        return byLane(() =>
          step.from.kind === 'address' ? wordAt(step.from) : Number(BigInt.asIntN(32, integer(step.from))),
        );
      case 'loadQuads':
        return byLane((lane) => wordAt(step.from[lane >> 2], 4 * (lane % 4)));
      case 'firstLane':
        return BigInt(lanesOf(step.value)[0]);
      case 'assign':
        return integer(step.value);
      case 'scalar':
        return BigInt.asIntN(64, SCALAR_OPERATIONS[step.op](integer(step.left), integer(step.right)));
      case 'loadScalar':
        return step.size === 'int32' ? BigInt(wordAt(step.from)) : memory.getBigInt64(placeOf(step.from), true);
      case 'atomicAdd': {
        const old = wordAt(step.to);
        memory.setInt32(placeOf(step.to), old + step.amount, true);
        return BigInt(old);
      }
      default:
        throw new Error(`The model has no ${step.is}.`);
    }
  }

  function isTaken(step: Extract<Instruction, { is: 'jump' | 'branch' | 'branchIfZero' }>): boolean {
    if (step.is === 'branch') return CONDITIONS[step.when](integer(step.left), integer(step.right));
    return step.is === 'jump' || lanesOf(step.value).every((word) => word === 0);
  }

  for (let place = 0; place < instructions.length; place++) {
    const step = instructions[place];
    if (step.is === 'jump' || step.is === 'branch' || step.is === 'branchIfZero') {
      if (isTaken(step)) place = labels.get(step.to) as number;
    } else if (step.is === 'store') {
      for (let lane = 0; lane < step.lanes; lane++)
        memory.setInt32(placeOf(step.to) + 4 * lane, lanesOf(step.value)[lane], true);
    } else if (step.is === 'storeScalar') {
      if (step.size === 'pointer') memory.setBigInt64(placeOf(step.to), integer(step.value), true);
      else memory.setInt32(placeOf(step.to), Number(BigInt.asIntN(32, integer(step.value))), true);
    } else if (step.is === 'call' && step.callee instanceof Routine) {
      interpret(step.callee, integer(step.argument), memory, origin);
    } else if (step.is !== 'label' && step.is !== 'prefetch' && step.is !== 'pause') {
      const value = result(step);
      const { out } = step as { out: Scalar | Vector };
      if (typeof value === 'bigint') scalars.set(out as Scalar, value);
      else vectors.set(out as Vector, value);
    }
  }
}
