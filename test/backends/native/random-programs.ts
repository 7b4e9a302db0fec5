/** Programs that keep more values alive than there are registers, across loops, branches and calls. */
import {
  type Address,
  at,
  type JumpCondition,
  JumpTarget,
  Routine,
  type Scalar,
  type Source,
  Vector,
  type VectorOp,
  words,
} from '../../../src/backends/native/vector/language.ts';
import { CONDITIONS } from './model.ts';

/** Statements touch the bytes below this, and the values that are left at the end are folded into the next 128. */
const WORKING_BYTES = 2048;

// No float may become NaN, whose bits the language leaves open.
const BINARY: VectorOp[] = [
  'addInt',
  'subInt',
  'mulInt',
  'minInt',
  'maxInt',
  'xor',
  'andNot',
  'or',
  'zipLow',
  'zipPairsHigh',
];

/** The routine's argument must point to a page. */
export function writeRandomProgram(code: Routine, random: () => number, callDepth = 2): void {
  const below = (limit: number): number => Math.floor(random() * limit);
  const pick = <Item>(items: readonly Item[]): Item => items[below(items.length)];
  const some = <Item>(count: number, make: () => Item): Item[] => Array.from({ length: count }, make);
  const bases = some(1 + below(8), () => code.scalar('add', code.argument, 4 * below(64)));
  const indexes = some(below(4), () => code.assign(4 * below(64)));
  const address = (): Address => at(pick(bases), 4 * below(256), pick([undefined, ...indexes]));
  const vectors = some(1 + below(1.5 * code.registers), () => code.load(address()));
  const scalars = some(1 + below(14), () => code.loadScalar(address()));

  const word = (): number => below(2 ** 32);
  const source = (): Source => (random() < 0.75 ? pick(vectors) : pick([address(), words(word(), word())]));
  const integer = (): Scalar | number => (random() < 0.6 ? pick(scalars) : pick([below(200) - 100, word() * 1000]));
  const lanes = (): number => 1 + below(code.lanes);
  const target = (): Vector => (random() < 0.6 ? pick(vectors) : new Vector());
  const keep = (value: Vector): void => {
    if (!vectors.includes(value)) vectors.push(value);
  };
  const size = () => pick(['int32', 'pointer'] as const);

  const statements: (() => unknown)[] = [
    ...some(5, () => () => keep(code.applyTo(target(), pick(BINARY), source(), source()))),
    () => keep(code.applyTo(target(), 'copy', source())),
    () => keep(code.applyTo(target(), 'select', code.apply('greaterInt', source(), source()), source(), source())),
    () => {
      const floats = some(3, () => code.apply('toFloat', source()));
      keep(code.applyTo(pick([target(), ...floats]), 'multiplyAdd', pick(floats), pick([...floats, 3]), pick(floats)));
    },
    () => keep(code.apply(pick(['widenLow', 'widenHigh']), code.apply('toFloat', source()))),
    () => keep(code.counted(pick(['shiftLeft', 'shiftRight', 'swapLanes']), source(), pick([1, 2, 4]))),
    () => keep(code.load(address(), lanes())),
    () => keep(code.gather(address(), 4 * below(8), lanes())),
    () => keep(code.loadQuads(some(code.lanes / 4, address))),
    () => keep(code.broadcast(pick([address(), pick(scalars)]))),
    () => code.store(address(), source(), lanes()),
    () => code.scalar(pick(['add', 'sub', 'mul', 'min', 'max']), pick(scalars), integer(), pick(scalars)),
    () => scalars.push(code.scalar(pick(['add', 'sub', 'mul', 'min', 'max']), pick(scalars), integer())),
    () => code.scalar('shiftRight', pick(scalars), below(8), pick(scalars)),
    () => code.assign(integer(), pick(scalars)),
    () => code.assign(4 * below(64), pick(indexes)),
    () => scalars.push(pick([() => code.firstLane(source()), () => code.loadScalar(address(), size())])()),
    () => scalars.push(code.atomicAdd(address(), below(9) - 4)),
    () => code.storeScalar(address(), integer(), size()),
  ];

  /** Leaves a trace of each value in memory, so that none can be wrong unseen. */
  function fold(someVectors: Vector[], someScalars: Scalar[]): void {
    const [lanesAt, scalarAt] = [at(code.argument, WORKING_BYTES), at(code.argument, WORKING_BYTES + 64)];
    const mix = (sum: Vector, value: Vector) => code.apply('addInt', code.apply('mulInt', sum, words(31)), value);
    code.store(lanesAt, someVectors.reduce(mix, code.load(lanesAt)));
    const total = someScalars.reduce(
      (sum, value) => code.scalar('add', code.scalar('mul', sum, 31), value),
      code.loadScalar(scalarAt),
    );
    code.storeScalar(scalarAt, total);
  }

  const callees = some(callDepth > 0 ? below(2) : 0, () => new Routine(code));
  for (const callee of callees) writeRandomProgram(callee, random, callDepth - 1);

  function nested(depth: number): void {
    const body = (): void => block(depth + 1);
    const end = new JumpTarget();
    const kind = below(6);
    if (kind === 0) code.repeat(2, body);
    else if (kind === 1) code.repeat(code.assign(below(3)), body);
    else if (kind === 2) code.whileAtLeast(code.assign(below(9)), 3, body);
    else if (kind === 3) code.unless(pick(scalars), pick(Object.keys(CONDITIONS) as JumpCondition[]), integer(), body);
    else if (kind === 4 && callees.length > 0 && depth < 2) code.call(pick(callees));
    else {
      code.emit({ is: 'branchIfZero', value: code.apply('and', source(), words(1, 0, 0, 0, 0, 0, 0, 0)), to: end });
      body();
      code.mark(end);
    }
  }

  function block(depth: number): void {
    const [outerVectors, outerScalars] = [vectors.length, scalars.length];
    for (let left = depth === 0 ? 30 : 2 + below(10); left > 0; left--) {
      if (depth < 3 && random() < 0.15) nested(depth);
      else pick(statements)();
    }
    // A block may be skipped, so what it made ends with it.
    fold(vectors.splice(outerVectors), scalars.splice(outerScalars));
  }

  block(0);
  // The values that are left out end early, perhaps inside a loop.
  fold(
    vectors.filter(() => random() < 0.6),
    scalars.filter(() => random() < 0.6),
  );
}
