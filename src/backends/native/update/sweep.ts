/** Renders the optimizer's expressions as a loop in the vector language. */
import type { LoopBody } from '../../../optim/arena.ts';
import type { Formula, Operator } from '../../../optim/expression.ts';
import { FUNCTIONS } from '../vector/functions.ts';
import {
  type Address,
  at,
  JumpTarget,
  type Routine,
  type Scalar,
  type Source,
  type Vector,
  words,
} from '../vector/language.ts';

const UNROLLED_VECTORS = 2;

const OPERATORS: Record<Operator, (code: Routine, ...operands: Source[]) => Vector> = {
  add: (code, a, b) => code.apply('add', a, b),
  sub: (code, a, b) => code.apply('sub', a, b),
  mul: (code, a, b) => code.apply('mul', a, b),
  div: (code, a, b) => code.apply('div', a, b),
  min: (code, a, b) => code.apply('min', b, a),
  max: (code, a, b) => code.apply('max', b, a),
  abs: (code, a) => code.apply('and', a, words(0x7fffffff)),
  sqrt: (code, a) => code.apply('sqrt', a),
  pow: (code, a, b) => FUNCTIONS.Pow(code, code.inRegister(a), code.inRegister(b)),
  less: (code, a, b) => code.apply('less', a, b),
  where: (code, a, b, condition) => code.apply('select', condition, a, b),
  unless: (code, a, condition) => code.apply('andNot', condition, a),
};

/** Writes the loops of one kernel, which share its scalars and its sums of squares. */
export class Sweeper<Context> {
  /** Before every run, the caller writes each one's value at the same index of the table. */
  readonly scalars: ((context: Context) => number)[] = [];
  /** One accumulator of doubles for each of the bodies' `squares`. */
  readonly sums: readonly Vector[];
  readonly #code: Routine;
  readonly #loaded = new Map<(context: Context) => number, Vector>();

  constructor(code: Routine, table: Address, bodies: readonly LoopBody<Context>[]) {
    this.#code = code;
    const seen = new Set<Formula<Context>>();
    const visit = (expr: Formula<Context>): void => {
      if (typeof expr === 'number' || expr.kind === 'array' || seen.has(expr)) return;
      seen.add(expr);
      if (expr.kind !== 'scalar') expr.operands.forEach(visit);
      else if (!this.#loaded.has(expr.at)) {
        this.#loaded.set(expr.at, code.broadcast(at(table.base, table.offset + 4 * this.scalars.length)));
        this.scalars.push(expr.at);
      }
    };
    const all = bodies.flatMap((body) => (body.shortcut ? [body, body.shortcut.body] : body));
    for (const { stores, squares = [] } of all) [...stores.values(), ...squares].forEach(visit);
    this.sums = (bodies[0]?.squares ?? []).map(() => code.apply('copy', 0));
  }

  /** Runs `body` over `count` values of each array, from `offset` bytes on. Overwrites `offset` and `count`. */
  sweep(body: LoopBody<Context>, arrays: readonly Scalar[], offset: Scalar, count: Scalar): void {
    const code = this.#code;
    const places = (vector: number): Address[] => arrays.map((base) => at(base, 4 * code.lanes * vector, offset));
    const iteration = (chosen: LoopBody<Context>): void => {
      for (let vector = 0; vector < UNROLLED_VECTORS; vector++) this.#step(chosen, places(vector), code.lanes);
    };
    const loop = (values: number, work: () => void): void =>
      code.whileAtLeast(count, values, () => {
        work();
        code.advance(offset, 4 * values);
      });
    loop(UNROLLED_VECTORS * code.lanes, () => {
      if (!body.shortcut) return iteration(body);
      const [zeros, done] = [new JumpTarget(), new JumpTarget()];
      const { zeroArray } = body.shortcut;
      const value = code.apply('or', places(0)[zeroArray], places(1)[zeroArray]);
      code.emit({ is: 'branchIfZero', value, to: zeros });
      iteration(body);
      code.jump(done);
      code.mark(zeros);
      iteration(body.shortcut.body);
      code.mark(done);
    });
    loop(4, () => this.#step(body, places(0), 4));
    loop(1, () => this.#step(body, places(0), 1));
  }

  #step({ stores, squares = [] }: LoopBody<Context>, arrays: readonly Address[], lanes: number): void {
    const code = this.#code;
    const known = new Map<Formula<Context>, Source>();
    const compute = (expr: Formula<Context>): Source => {
      if (typeof expr === 'number') return expr;
      if (expr.kind === 'scalar') return this.#loaded.get(expr.at) as Vector;
      if (expr.kind === 'array') return code.load(arrays[expr.index], lanes);
      return OPERATORS[expr.kind](code, ...expr.operands.map(read));
    };
    const read = (expr: Formula<Context>): Source => {
      const value = known.get(expr) ?? compute(expr);
      known.set(expr, value);
      return value;
    };
    for (const [index, expr] of squares.entries()) {
      const value = lanes < code.lanes ? code.apply('and', read(expr), code.firstLanes(lanes)) : read(expr);
      const [low, high] = (['widenLow', 'widenHigh'] as const).map((half) => code.apply(half, value));
      for (const wide of [low, high])
        code.applyTo(this.sums[index], 'multiplyAddDoubles', wide, wide, this.sums[index]);
    }
    const results = [...stores].map(([index, expr]) => [arrays[index], read(expr)] as const);
    for (const [to, value] of results) code.store(to, value, lanes);
  }
}
