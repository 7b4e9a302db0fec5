/** The kernels of a step, as text. */
import { describeShape } from '../../plan/describe.ts';
import { emitStep } from './emit/step.ts';
import { stripStridesOf } from './graph/allocation.ts';
import { type Buffer, isPerStrip, type Kernel, partsOfKernel, readsOf } from './graph/kernel.ts';
import { divisionOf } from './graph/schedule.ts';
import type { Scheduled } from './step.ts';
import type { InstructionSet } from './vector/language.ts';

/** A kernel's kind, its loops and the operations that are fused into it. */
export function describeWork(kernel: Kernel): string {
  const { shape, reduced, product } = kernel;
  const parts = partsOfKernel(kernel).toReversed();
  const operations = new Set(
    parts.flatMap((part) => ('operands' in part ? part.op : 'lookup' in part && part.lookup ? 'lookup' : [])),
  );
  const head = product
    ? `${product.paired ? 'bfloat16 ' : ''}product ${describeShape(shape)} over ${describeShape(product.depth)}${product.skipping ? ' without zeros' : ''}`
    : `${reduced ? 'reduce' : operations.size > 0 ? 'map' : 'copy'} ${describeShape(shape)}${reduced ? ` along ${reduced.join(', ')}` : ''}`;
  return operations.size > 0 ? `${head}: ${[...operations].join(' ')}` : head;
}

/** Addresses in the disassembly are placeholders, since no memory is allocated. */
function listings(scheduled: Scheduled, instructionSet: InstructionSet): (kernel: Kernel) => string[] {
  const { phases } = scheduled;
  const stripStrides = stripStridesOf(phases.flat(), scheduled);
  const placement = { ...scheduled, stripStrides, fields: 0, threadBytes: 2 ** 24, addressOf: () => 0 };
  const { kernels } = emitStep(phases, { instructionSet, placement, emitBarrier() {} });
  const code = instructionSet.render([...kernels.values()]);
  return (kernel) => {
    const routine = kernels.get(kernel);
    return routine ? instructionSet.disassemble(code, routine).map((line) => `    ${line}`) : [];
  };
}

export function describeKernels(scheduled: Scheduled, disassembleFor?: InstructionSet): string {
  const names = new Map<Buffer, string>();
  const nameOf = (buffer: Buffer): string => {
    if (!buffer.bound && !names.has(buffer)) names.set(buffer, `%${names.size}`);
    return buffer.bound?.name ?? (names.get(buffer) as string);
  };
  const list = (buffers: (Buffer | undefined)[]): string =>
    [...new Set(buffers.flatMap((buffer) => (buffer ? nameOf(buffer) : [])))].join(', ');
  const listingOf = disassembleFor && listings(scheduled, disassembleFor);
  const linesOf = (kernel: Kernel): string[] => {
    const inputs = list(readsOf(kernel).map(({ buffer }) => buffer));
    const outputs = list(kernel.stores.map(({ access }) => access.buffer));
    const notes = [
      ...kernel.origins,
      ...(kernel.rowCount ? [kernel.rowCount] : []),
      ...(kernel.loop ? [`${kernel.loop.iterations} iterations`] : []),
      ...(scheduled.threads > 1 ? [divisionOf(kernel)] : []),
      ...(scheduled.stripCount > 1 && isPerStrip(kernel) ? [`${scheduled.rows} at a time`] : []),
    ];
    return [
      `${outputs} = ${describeWork(kernel)} (${inputs})${notes.length > 0 ? `  # ${notes.join(', ')}` : ''}`,
      ...(listingOf?.(kernel) ?? []),
    ];
  };
  const barrier = scheduled.threads > 1 ? '\n-- threads meet\n' : '\n';
  return scheduled.phases
    .map((rounds) => rounds.map((round) => round.flatMap(linesOf).join('\n')).join(barrier))
    .join('\n-- executors add up statistics\n');
}
