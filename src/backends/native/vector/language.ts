/**
 * The vector language, in which every kernel is written once. A routine is a list of instructions over any number of
 * virtual registers. A lane has 32 bits, and a truth value is all ones or all zeros. An instruction set renders it.
 */

export class Vector {
  readonly kind = 'vector';
}

/** A 64-bit integer or pointer. */
export class Scalar {
  readonly kind = 'scalar';
}

export class JumpTarget {
  readonly kind = 'label';
}

/** The bytes at `base + index + offset`. As the source of a vector operation, a whole vector of them. */
export interface Address {
  readonly kind: 'address';
  readonly base: Scalar;
  readonly index?: Scalar;
  readonly offset: number;
}

/** The bits of each lane. A shorter list repeats. */
export interface Constant {
  readonly kind: 'constant';
  readonly words: readonly number[];
}

/** A number means that float in every lane. */
export type Source = Vector | Address | Constant | number;
export type Integer = Scalar | number;

export const at = (base: Scalar, offset = 0, index?: Scalar): Address => ({ kind: 'address', base, offset, index });
export const after = (address: Address, bytes: number): Address => ({ ...address, offset: address.offset + bytes });
export const words = (...list: number[]): Constant => ({ kind: 'constant', words: list.map((word) => word | 0) });

const scratch = new DataView(new ArrayBuffer(4));

export function bitsOf(float: number): number {
  scratch.setFloat32(0, float);
  return scratch.getInt32(0);
}

/** Operations whose result depends on their operands alone. All but the last group work lane by lane. */
export type VectorOp =
  // On floats. `min` and `max` give their second operand when either is NaN. `multiplyAdd` is a * b + c, rounded once.
  | ('add' | 'sub' | 'mul' | 'div' | 'min' | 'max' | 'multiplyAdd' | 'sqrt' | 'floor' | 'ceil' | 'round')
  // False when an operand is NaN.
  | ('equal' | 'less' | 'lessOrEqual')
  // On bits. `andNot` is ~a & b, and `select` takes a truth value, then the values for true and for false.
  | ('copy' | 'and' | 'andNot' | 'or' | 'xor' | 'select')
  // On signed integers. `toInt` truncates, and gives -2 ** 31 for NaN and whatever does not fit.
  | ('addInt' | 'subInt' | 'mulInt' | 'minInt' | 'maxInt' | 'equalInt' | 'greaterInt' | 'toInt' | 'toFloat')
  // Within each four lanes: the first or the last halves of both operands, alternating by lanes or by pairs.
  | ('zipLow' | 'zipHigh' | 'zipPairsLow' | 'zipPairsHigh')
  // The first or the last half of the floats as doubles, and `multiplyAdd` on doubles.
  | ('widenLow' | 'widenHigh' | 'multiplyAddDoubles');

/**
 * On lanes that hold two bfloat16 values, which only some processors can run. `pairUp` rounds two floats to the nearest
 * even, into the low and the high half. `dotPairs` is `multiplyAdd` on the high halves of a and b, then on the low.
 */
export type PairOp = 'pairUp' | 'dotPairs';

/** `shiftRight` is a logical shift. `swapLanes` gives lane i the value of lane i ^ n, for a power of two n. */
export type CountedOp = 'shiftLeft' | 'shiftRight' | 'swapLanes';
export type ScalarOp = 'add' | 'sub' | 'mul' | 'min' | 'max' | 'shiftRight';
/** `below` and `notBelow` are unsigned comparisons, so one test bounds an index on both sides. */
export type JumpCondition = 'equal' | 'unequal' | 'less' | 'notLess' | 'greater' | 'notGreater' | 'below' | 'notBelow';
type ScalarSize = 'int32' | 'pointer';

type Operand = Exclude<Source, number>;

export type Instruction =
  | { is: 'vector'; op: VectorOp | PairOp; out: Vector; operands: Operand[] }
  | { is: 'counted'; op: CountedOp; out: Vector; operand: Operand; count: number }
  | { is: 'load'; out: Vector; from: Address; lanes: number }
  | { is: 'broadcast'; out: Vector; from: Address | Scalar }
  | { is: 'gather'; out: Vector; from: Address; stride: number; lanes: number }
  | { is: 'loadQuads'; out: Vector; from: Address[] }
  | { is: 'store'; to: Address; value: Vector; lanes: number }
  | { is: 'firstLane'; out: Scalar; value: Vector }
  | { is: 'assign'; out: Scalar; value: Integer }
  | { is: 'scalar'; op: ScalarOp; out: Scalar; left: Scalar; right: Integer }
  | { is: 'takeLowestBit'; out: Scalar; bits: Scalar }
  | { is: 'loadScalar'; out: Scalar; from: Address; size: ScalarSize }
  | { is: 'storeScalar'; to: Address; value: Scalar; size: ScalarSize }
  | { is: 'atomicAdd'; out: Scalar; to: Address; amount: number }
  | { is: 'label'; label: JumpTarget }
  | { is: 'jump'; to: JumpTarget }
  | { is: 'branch'; when: JumpCondition; left: Scalar; right: Integer; to: JumpTarget }
  | { is: 'branchIfZero'; value: Vector; to: JumpTarget }
  | { is: 'call'; callee: Routine | Scalar; argument: Scalar }
  | { is: 'futex'; action: 'wait' | 'wake'; word: Scalar; value: Integer }
  | { is: 'prefetch'; from: Address }
  | { is: 'pause' }
  | { is: 'clock'; out: Scalar }
  | { is: 'flushSubnormals'; saveTo: Address }
  | { is: 'restoreSubnormals'; from: Address };

export interface MachineCode {
  /** Constants, then instructions. They run at any address that is a multiple of 64. */
  readonly bytes: Uint8Array;
  /** Where each routine starts and ends in `bytes`. */
  readonly extents: ReadonlyMap<Routine, readonly [start: number, end: number]>;
}

export interface InstructionSet {
  readonly name: string;
  readonly lanes: number;
  readonly registers: number;
  /** Each routine, and each that they call, becomes a C function of one pointer. */
  render(routines: readonly Routine[]): MachineCode;
  disassemble(code: MachineCode, routine: Routine): string[];
}

const operandOf = (source: Source): Operand => (typeof source === 'number' ? words(bitsOf(source)) : source);

/** A function of one pointer, built by appending to it. A register that a loop modifies must be set before the loop. */
export class Routine {
  readonly kind = 'routine';
  readonly lanes: number;
  readonly registers: number;
  readonly argument = new Scalar();
  readonly instructions: Instruction[] = [];

  constructor({ lanes, registers }: Pick<InstructionSet, 'lanes' | 'registers'>) {
    this.lanes = lanes;
    this.registers = registers;
  }

  emit(instruction: Instruction): void {
    this.instructions.push(instruction);
  }

  apply(op: VectorOp | PairOp, ...operands: Source[]): Vector {
    return this.applyTo(new Vector(), op, ...operands);
  }

  applyTo(out: Vector, op: VectorOp | PairOp, ...operands: Source[]): Vector {
    return this.#emitWithResult({ is: 'vector', op, out, operands: operands.map(operandOf) });
  }

  counted(op: CountedOp, source: Source, count: number): Vector {
    return this.#emitWithResult({ is: 'counted', op, out: new Vector(), operand: operandOf(source), count });
  }

  /** Reduces across the first `lanes`, and leaves the result in each. The other lanes must hold the identity. */
  across(combine: (a: Vector, b: Vector) => Vector, value: Vector, lanes = this.lanes): Vector {
    let total = value;
    for (let distance = 1; distance < lanes; distance *= 2) {
      total = combine(total, this.counted('swapLanes', total, distance));
    }
    return total;
  }

  /** True in the first `count` lanes. */
  firstLanes(count: number): Constant {
    return words(...Array.from({ length: this.lanes }, (_, lane) => (lane < count ? -1 : 0)));
  }

  /** Reads no more than `lanes` values, and zeroes the other lanes. */
  load(from: Address, lanes = this.lanes): Vector {
    return this.#emitWithResult({ is: 'load', out: new Vector(), from, lanes });
  }

  /** One value, from memory or the low half of a scalar, in every lane. */
  broadcast(from: Address | Scalar): Vector {
    return this.#emitWithResult({ is: 'broadcast', out: new Vector(), from });
  }

  /** Like `load`, with `stride` bytes from one value to the next. All must lie within 2 GiB of the first. */
  gather(from: Address, stride: number, lanes = this.lanes): Vector {
    if (Math.abs(stride) * (lanes - 1) >= 2 ** 31) {
      throw new RangeError(`Cannot gather ${lanes} values that are ${stride} bytes apart: they span more than 2 GiB.`);
    }
    return this.#emitWithResult({ is: 'gather', out: new Vector(), from, stride, lanes });
  }

  /** Four values from each address, of which there are a quarter as many as lanes. */
  loadQuads(from: Address[]): Vector {
    return this.#emitWithResult({ is: 'loadQuads', out: new Vector(), from });
  }

  store(to: Address, source: Source, lanes = this.lanes): void {
    this.emit({ is: 'store', to, value: this.inRegister(source), lanes });
  }

  inRegister(source: Source): Vector {
    return source instanceof Vector ? source : this.apply('copy', source);
  }

  /** The first lane, as a signed integer. */
  firstLane(source: Source): Scalar {
    return this.#emitWithResult({ is: 'firstLane', out: new Scalar(), value: this.inRegister(source) });
  }

  assign(value: Integer, out = new Scalar()): Scalar {
    return this.#emitWithResult({ is: 'assign', out, value });
  }

  /** The count of a shift must be a number, not a `Scalar`. */
  scalar(op: ScalarOp, left: Scalar, right: Integer, out = new Scalar()): Scalar {
    return this.#emitWithResult({ is: 'scalar', op, out, left, right });
  }

  /** Clears the lowest set bit and returns its index. `bits` must not be zero. */
  takeLowestBit(bits: Scalar): Scalar {
    return this.#emitWithResult({ is: 'takeLowestBit', out: new Scalar(), bits });
  }

  advance(pointer: Scalar, by: Integer): void {
    if (by !== 0) this.scalar('add', pointer, by, pointer);
  }

  loadScalar(from: Address, size: ScalarSize = 'pointer'): Scalar {
    return this.#emitWithResult({ is: 'loadScalar', out: new Scalar(), from, size });
  }

  storeScalar(to: Address, value: Integer, size: ScalarSize = 'pointer'): void {
    this.emit({ is: 'storeScalar', to, value: typeof value === 'number' ? this.assign(value) : value, size });
  }

  /** Adds to an int32 and returns its old value. It is also a full memory barrier. */
  atomicAdd(to: Address, amount: number): Scalar {
    return this.#emitWithResult({ is: 'atomicAdd', out: new Scalar(), to, amount });
  }

  /** Ticks of a counter with a steady rate. */
  clock(): Scalar {
    return this.#emitWithResult({ is: 'clock', out: new Scalar() });
  }

  call(callee: Routine | Scalar, argument = this.argument): void {
    this.emit({ is: 'call', callee, argument });
  }

  mark(label = new JumpTarget()): JumpTarget {
    this.emit({ is: 'label', label });
    return label;
  }

  jump(to: JumpTarget): void {
    this.emit({ is: 'jump', to });
  }

  branch(left: Scalar, when: JumpCondition, right: Integer, to: JumpTarget): void {
    this.emit({ is: 'branch', when, left, right, to });
  }

  unless(left: Scalar, when: JumpCondition, right: Integer, body: () => void): void {
    const end = new JumpTarget();
    this.branch(left, when, right, end);
    body();
    this.mark(end);
  }

  /** Interleaves the instructions of independent, branch-free bodies, so that their latencies overlap. */
  interleave(bodies: readonly (() => void)[]): void {
    const stretches = bodies.map((body) => {
      const start = this.instructions.length;
      body();
      return this.instructions.splice(start);
    });
    const longest = Math.max(...stretches.map(({ length }) => length));
    for (let place = 0; place < longest; place++)
      for (const stretch of stretches) if (place < stretch.length) this.emit(stretch[place]);
  }

  /** Runs `body` `count` times, which may be none. */
  repeat(count: Integer, body: () => void): void {
    if (typeof count === 'number' && count <= 1) {
      if (count === 1) body();
      return;
    }
    const left = this.assign(count);
    const end = new JumpTarget();
    if (typeof count !== 'number') this.branch(left, 'notGreater', 0, end);
    const top = this.mark();
    body();
    this.advance(left, -1);
    this.branch(left, 'greater', 0, top);
    this.mark(end);
  }

  /** Runs `body` and subtracts `amount` from `left`, while `left` is at least `amount`. */
  whileAtLeast(left: Scalar, amount: number, body: () => void): void {
    this.unless(left, 'less', amount, () => {
      const top = this.mark();
      body();
      this.advance(left, -amount);
      this.branch(left, 'notLess', amount, top);
    });
  }

  #emitWithResult<Out>(instruction: Instruction & { out: Out }): Out {
    this.emit(instruction);
    return instruction.out;
  }
}
