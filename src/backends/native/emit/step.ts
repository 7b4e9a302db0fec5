/** Turns scheduled kernels into routines: one for each kernel, and one for each phase that calls them. */
import { type Indirection, isPerBlock, type Kernel, rowCountOf } from '../graph/kernel.ts';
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
  /** Where the first thread adds up the clock's ticks for each kernel, in the order of the schedule. */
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

/** Runs `body` with the thread's fields narrowed to one block of its rows after another. */
function eachRowBlock(frame: Frame, body: () => void): void {
  const { code, placement } = frame;
  const set = (name: keyof typeof FIELDS, value: Scalar): void =>
    code.storeScalar(at(frame.fields, FIELDS[name]), value, 'int32');
  const [rows, firstRow] = [frame.field('rows'), frame.field('firstRow')];
  const [done, block] = [code.assign(0), code.assign(0)];
  code.unless(rows, 'equal', 0, () => {
    const next = code.mark();
    set('rows', code.scalar('min', code.scalar('sub', rows, done), placement.rows));
    set('firstRow', code.scalar('add', firstRow, done));
    set('rowBlock', block);
    body();
    code.advance(done, placement.rows);
    code.advance(block, 1);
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
      const turn = code.assign(0);
      code.repeat(loop.turns, () => {
        code.storeScalar(at(frame.fields, FIELDS.turn), turn, 'int32');
        for (const member of list) if (member.loop === loop) call(frame, member);
        code.advance(turn, 1);
      });
    }
  };
  const { placement } = options;
  const routines = phases.map((rounds) => {
    const frame = new Frame(new Routine(options.instructionSet), placement);
    for (const [index, round] of rounds.entries()) {
      if (index > 0 && placement.threads > 1) options.emitBarrier(frame.code);
      const perBlock = placement.rowBlocks > 1 ? round.filter(isPerBlock) : [];
      callInOrder(frame, round.slice(0, round.length - perBlock.length));
      if (perBlock.length > 0) eachRowBlock(frame, () => callInOrder(frame, perBlock));
    }
    return frame.code;
  });
  return { phases: routines, kernels, checks };
}
