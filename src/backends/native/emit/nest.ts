/** The general loop nest, which computes any kernel without a product. */
import { accessesOf, type Indirection, type Kernel } from '../graph/kernel.ts';
import { withFewestLoops } from './axes.ts';
import { Loops } from './loops.ts';
import { type Frame, Position } from './position.ts';
import { reduceBeside, reduceInBands, reduceLanes, sumsWideRows } from './reducing.ts';
import { transposedAxisOf, transposing } from './transposing.ts';

function emitFrom(loops: Loops, start: Position): void {
  if (sumsWideRows(loops)) {
    reduceInBands(loops, start);
    return;
  }
  const across = transposedAxisOf(loops);
  const outer = loops.kept.filter((axis) => axis !== across);
  loops.along(outer, start, (position) => {
    if (across !== undefined) transposing(loops, position, across);
    else if (loops.isVectorReduced) reduceLanes(loops, position);
    else loops.vectors(position, (iteration) => reduceBeside(loops, iteration));
  });
}

export function emitNest(frame: Frame, kernel: Kernel, isDivided: boolean, checks: Indirection[]): void {
  const loops = new Loops(frame, withFewestLoops(kernel), isDivided, checks);
  const emit = (): void => emitFrom(loops, Position.start(frame, accessesOf(loops.kernel)));
  if (isDivided && loops.dividedAxis === undefined) frame.code.unless(frame.thread, 'unequal', 0, emit);
  else emit();
}
