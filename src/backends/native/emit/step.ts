/** Turns scheduled kernels into routines: one for each kernel, and one for each phase that calls them. */
import { type Indirection, isPerStrip, type Kernel, rowCountOf } from '../graph/kernel.ts';
import { divisionOf } from '../graph/schedule.ts';
import { at, type InstructionSet, Routine, type Scalar } from '../vector/language.ts';
import { emitNest } from './nest.ts';
import { FIELDS, Frame, type Placement } from './position.ts';
import { emitProduct } from './product.ts';
import { emitSparseProduct } from './sparse-product.ts';

interface StepOptions {
  readonly instructionSet: InstructionSet;
  readonly placement: Placement;
  emitBarrier(code: Routine): void;
  /** The address of an array in which the first thread accumulates each kernel's clock ticks, in schedule order. */
  readonly ticks?: number;
}

interface StepRoutines {
  readonly phases: readonly Routine[];
  readonly kernels: ReadonlyMap<Kernel, Routine>;
  readonly checks: readonly Indirection[];
}

function kernelRoutine(kernel: Kernel, { instructionSet, placement }: StepOptions, checks: Indirection[]): Routine {
  const code = new Routine(instructionSet);
  const frame = new Frame(code, placement, rowCountOf(kernel));
  const division = placement.threads > 1 ? divisionOf(kernel) : 'by rows';
  const { product } = kernel;
  const isDivided = division === 'by loops';
  const emit = (): void => {
    if (!product) emitNest(frame, kernel, isDivided, checks);
    else (product.skipping ? emitSparseProduct : emitProduct)(frame, { ...kernel, product }, isDivided, checks);
  };
  if (division === 'first thread') code.unless(frame.thread, 'unequal', 0, emit);
  else emit();
  return code;
}

/** Runs `body` once per strip, with the thread's `rows` and `firstRow` fields narrowed to that strip. */
function eachStrip(frame: Frame, body: () => void): void {
  const { code, placement } = frame;
  const set = (name: keyof typeof FIELDS, value: Scalar): void =>
    code.storeScalar(at(frame.fields, FIELDS[name]), value, 'int32');
  const [rows, firstRow] = [frame.field('rows'), frame.field('firstRow')];
  const [done, strip] = [code.assign(0), code.assign(0)];
  code.unless(rows, 'equal', 0, () => {
    const next = code.mark();
    set('rows', code.scalar('min', code.scalar('sub', rows, done), placement.rows));
    set('firstRow', code.scalar('add', firstRow, done));
    set('strip', strip);
    body();
    code.advance(done, placement.rows);
    code.advance(strip, 1);
    code.branch(done, 'less', rows, next);
  });
  set('rows', rows);
  set('firstRow', firstRow);
}

export function emitStep(phases: readonly (readonly (readonly Kernel[])[])[], options: StepOptions): StepRoutines {
  const checks: Indirection[] = [];
  const kernels = new Map<Kernel, Routine>();
  const call = (frame: Frame, kernel: Kernel): void => {
    const { code } = frame;
    const total = options.ticks && options.ticks + 8 * kernels.size;
    const routine = kernelRoutine(kernel, options, checks);
    kernels.set(kernel, routine);
    const start = total && code.clock();
    code.call(routine);
    if (!total || !start) return;
    const ticks = code.scalar('sub', code.clock(), start);
    code.unless(frame.thread, 'unequal', 0, () => {
      const address = at(code.assign(total));
      code.storeScalar(address, code.scalar('add', code.loadScalar(address), ticks));
    });
  };
  const callInOrder = (frame: Frame, list: readonly Kernel[]): void => {
    const { code } = frame;
    for (const kernel of list) {
      const { loop } = kernel;
      if (!loop) call(frame, kernel);
      if (!loop || kernels.has(kernel)) continue;
      const iteration = code.assign(0);
      code.repeat(loop.iterations, () => {
        code.storeScalar(at(frame.fields, FIELDS.iteration), iteration, 'int32');
        for (const member of list) if (member.loop === loop) call(frame, member);
        code.advance(iteration, 1);
      });
    }
  };
  const { placement } = options;
  const routines = phases.map((rounds) => {
    const frame = new Frame(new Routine(options.instructionSet), placement);
    for (const [index, round] of rounds.entries()) {
      if (index > 0 && placement.threads > 1) options.emitBarrier(frame.code);
      const perStrip = placement.stripCount > 1 ? round.filter(isPerStrip) : [];
      callInOrder(frame, round.slice(0, round.length - perStrip.length));
      if (perStrip.length > 0) eachStrip(frame, () => callInOrder(frame, perStrip));
    }
    return frame.code;
  });
  return { phases: routines, kernels, checks };
}
