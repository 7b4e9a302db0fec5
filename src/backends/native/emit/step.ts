/** Turns scheduled kernels into routines: one for each kernel, and one for each phase that calls them. */
import { type Kernel, type Lookup, rowCountOf } from '../graph/kernel.ts';
import { divisionOf } from '../graph/schedule.ts';
import { at, type InstructionSet, Routine } from '../vector/language.ts';
import { emitNest } from './nest.ts';
import { FIELDS, Frame, type Placement } from './position.ts';
import { emitProduct } from './product.ts';
import { emitSparseProduct } from './sparse-product.ts';

export interface StepOptions {
  readonly instructionSet: InstructionSet;
  readonly placement: Placement;
  emitBarrier(code: Routine): void;
  /** Where the first thread adds up the clock's ticks for each kernel, in the order of the schedule. */
  readonly ticks?: number;
}

export interface StepRoutines {
  readonly phases: readonly Routine[];
  readonly kernels: ReadonlyMap<Kernel, Routine>;
  readonly checks: readonly Lookup[];
}

function kernelRoutine(kernel: Kernel, { instructionSet, placement }: StepOptions, checks: Lookup[]): Routine {
  const code = new Routine(instructionSet);
  const frame = new Frame(code, placement, rowCountOf(kernel));
  const division = placement.threads > 1 ? divisionOf(kernel) : 'by rows';
  const { product } = kernel;
  const emit = (): void =>
    product
      ? (product.skipping ? emitSparseProduct : emitProduct)(
          frame,
          { ...kernel, product },
          division === 'by loops',
          checks,
        )
      : emitNest(frame, kernel, division === 'by loops', checks);
  if (division === 'first thread') code.unless(frame.thread, 'unequal', 0, emit);
  else emit();
  return code;
}

export function emitStep(phases: readonly (readonly (readonly Kernel[])[])[], options: StepOptions): StepRoutines {
  const checks: Lookup[] = [];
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
  const routines = phases.map((rounds) => {
    const code = new Routine(options.instructionSet);
    const frame = new Frame(code, options.placement);
    for (const [index, round] of rounds.entries()) {
      if (index > 0) options.emitBarrier(code);
      for (const kernel of round) {
        const { loop } = kernel;
        if (!loop) call(frame, kernel);
        if (!loop || kernels.has(kernel)) continue;
        const turn = code.assign(0);
        code.repeat(loop.turns, () => {
          code.storeScalar(at(frame.fields, FIELDS.turn), turn, 'int32');
          for (const member of round) if (member.loop === loop) call(frame, member);
          code.advance(turn, 1);
        });
      }
    }
    return code;
  });
  return { phases: routines, kernels, checks };
}
