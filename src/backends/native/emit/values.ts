/** Computes a kernel's expressions for one vector of elements, and stores the results. */
import type { Access, Expr, ExprOp, Indirection, KernelStore, Leaf } from '../graph/kernel.ts';
import { fixedPart, scaled, sizeOfLength, ZERO } from '../graph/size.ts';
import { FUNCTIONS } from '../vector/functions.ts';
import { type Address, at, type Routine, type Source, type Vector, type VectorOp, words } from '../vector/language.ts';
import { FIELDS, type Frame, type Position } from './position.ts';

/** The first `lanes` elements along the vector's axis, from `position` on. */
export interface LaneRange {
  readonly position: Position;
  readonly lanes: number;
}

export function operate(code: Routine, op: ExprOp, ...operands: Source[]): Vector {
  if (op === 'greatest' || op === 'least') {
    const [a, b] = operands.map((operand) => code.inRegister(operand));
    return code.apply('select', code.apply('equal', a, a), code.apply(op === 'least' ? 'min' : 'max', a, b), a);
  }
  if (!(op in FUNCTIONS)) return code.apply(op as VectorOp, ...operands);
  const compute: (code: Routine, ...vectors: Vector[]) => Vector = FUNCTIONS[op as keyof typeof FUNCTIONS];
  return compute(code, ...operands.map((operand) => code.inRegister(operand)));
}

export class Evaluator {
  readonly #frame: Frame;
  readonly #axis: number;
  readonly #checks: Indirection[];

  /** Vectors run along `axis`. Each lookup is added to `checks`, and a failed bounds check reports its index there. */
  constructor(frame: Frame, axis: number, checks: Indirection[]) {
    this.#frame = frame;
    this.#axis = axis;
    this.#checks = checks;
  }

  strideOf({ strides }: Access): number {
    return fixedPart(strides[this.#axis] ?? ZERO);
  }

  /**
   * Returns functions that evaluate and store expressions at `place`. `known` caches the expressions' values, and
   * `looked` the offsets of lookups, which are the same for all vectors of an iteration.
   */
  at(place: LaneRange, known = new Map<Expr, Source>(), looked = new Map<Indirection, Address['index']>()) {
    const { code } = this.#frame;
    const addressOf = (access: Access, lookup?: Indirection): Address => {
      if (lookup && !looked.has(lookup)) looked.set(lookup, this.#checked(lookup, read(lookup.index)));
      return { ...place.position.addressOf(access), index: lookup && looked.get(lookup) };
    };
    const compute = (expr: Expr): Source => {
      if (expr.op === 'constant') return words(expr.bits);
      if (expr.op === 'load') return this.#load(expr, addressOf(expr.access, expr.lookup), place.lanes);
      if (expr.op === 'product') throw new Error('A kernel reads the result of a product, but has no product.');
      if (expr.op === 'shiftRight') return code.counted('shiftRight', read(expr.operands[0]), expr.count);
      return operate(code, expr.op, ...expr.operands.map(read));
    };
    const read = (expr: Expr): Source => {
      const value = known.get(expr) ?? compute(expr);
      known.set(expr, value);
      return value;
    };
    const store = ({ access, value, accumulate, lookup }: KernelStore): void => {
      const to = addressOf(access, lookup);
      const result = accumulate ? operate(code, accumulate, code.load(to, place.lanes), read(value)) : read(value);
      code.store(to, result, place.lanes);
    };
    return { read, store };
  }

  #load({ access }: Leaf, from: Address, lanes: number): Source {
    const { code } = this.#frame;
    const stride = this.strideOf(access);
    if (!access.buffer) {
      const first = code.broadcast(code.scalar('shiftRight', code.scalar('add', from.base, from.offset), 2));
      return stride === 0
        ? first
        : code.apply('addInt', first, words(...Array.from({ length: code.lanes }, (_, lane) => lane * stride)));
    }
    if (stride === 0 || lanes === 1) return code.broadcast(from);
    return stride === 1 ? code.load(from, lanes) : code.gather(from, 4 * stride, lanes);
  }

  /** Emits the bounds check of a lookup, and returns its offset in bytes. */
  #checked(lookup: Indirection, value: Source): Address['index'] {
    const frame = this.#frame;
    const { code } = frame;
    const index = code.firstLane(value);
    if (!this.#checks.includes(lookup)) this.#checks.push(lookup);
    code.unless(index, 'below', frame.evaluate(sizeOfLength(lookup.length)), () => {
      code.storeScalar(at(frame.fields, FIELDS.failedCheck), this.#checks.indexOf(lookup) + 1, 'int32');
      code.storeScalar(at(frame.fields, FIELDS.badIndex), index, 'int32');
      code.assign(0, index);
    });
    return code.scalar('mul', index, frame.evaluate(scaled(lookup.stride, 4)));
  }
}
