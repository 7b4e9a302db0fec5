/** Groups kernels into rounds, with barriers between them. Within a round no thread reads what another writes. */
import type { CodeTarget } from './builder.ts';
import { type Access, type Buffer, isOrdered, isPerStrip, isPerThread, type Kernel, readsOf } from './kernel.ts';
import { elementsOf, fixedPart } from './size.ts';

/** Below this many elements, a kernel is not worth the barrier that dividing it would need. */
const MIN_ELEMENTS_TO_DIVIDE = 2048;

type Division = 'by rows' | 'by loops' | 'first thread';

export function divisionOf(kernel: Kernel): Division {
  if (isPerThread(kernel)) return 'by rows';
  const elements = fixedPart(elementsOf(kernel.shape));
  return isOrdered(kernel) || (!kernel.product && elements < MIN_ELEMENTS_TO_DIVIDE) ? 'first thread' : 'by loops';
}

/** The accesses whose earlier writes must finish before the kernel starts. */
function dependenciesOf(kernel: Kernel): Access[] {
  const targets = kernel.stores.filter(({ accumulate }) => accumulate || kernel.overwrites).map(({ access }) => access);
  return [...readsOf(kernel), ...targets];
}

/** Kernels divided by rows start at round `firstByRows` or later. With `hoists`, others run as early as possible. */
function roundsOf(kernels: readonly Kernel[], firstByRows: number, hoists = true): Kernel[][] {
  // A loop is scheduled as one unit, and needs no barrier inside.
  const units: Kernel[][] = [];
  for (const kernel of kernels) {
    if (kernel.loop && kernel.loop === units.at(-1)?.[0].loop) units[units.length - 1].push(kernel);
    else units.push([kernel]);
  }
  const rounds: Kernel[][] = [];
  const writes = new Map<Buffer | undefined, { round: number; division: Division }[]>();
  let lastByRows = firstByRows;
  for (const unit of units) {
    const division = divisionOf(unit[0]);
    // Kernels divided by rows keep their order, in which values are used soon after they are computed.
    let round = division === 'by rows' || !hoists ? lastByRows : 0;
    for (const { buffer, thread } of unit.flatMap(dependenciesOf)) {
      for (const write of writes.get(buffer) ?? []) {
        const isOwn = write.division === division && division !== 'by loops' && thread === undefined;
        round = Math.max(round, write.round + (isOwn ? 0 : 1));
      }
    }
    if (division === 'by rows') lastByRows = round;
    rounds[round] ??= [];
    rounds[round].push(...unit);
    for (const { access } of unit.flatMap(({ stores }) => stores)) {
      writes.set(access.buffer, [...(writes.get(access.buffer) ?? []), { round, division }]);
    }
  }
  return rounds;
}

/** The kernels that do not depend on this phase's rows, such as those that pack weights. */
function preparationsIn(kernels: readonly Kernel[]): Kernel[] {
  const fromRows = new Set<Buffer | undefined>();
  return kernels.filter((kernel) => {
    const needsRows =
      isPerThread(kernel) || dependenciesOf(kernel).some(({ buffer }) => buffer?.perThread || fromRows.has(buffer));
    if (needsRows) for (const { access } of kernel.stores) fromRows.add(access.buffer);
    return !needsRows;
  });
}

/**
 * A barrier ends the loop over strips, and values that cross it leave the cache, so work on rows starts only after all
 * preparations. The per-strip kernels come last in their round.
 */
function roundsForStrips(kernels: readonly Kernel[]): Kernel[][] {
  const rounds = roundsOf(kernels, roundsOf(preparationsIn(kernels), 0).length);
  return rounds.flatMap((round) => [round.toSorted((a, b) => Number(isPerStrip(a)) - Number(isPerStrip(b)))]);
}

/** For each phase, its rounds. */
export function schedule(kernels: readonly Kernel[], phases: number, target: CodeTarget): Kernel[][][] {
  return Array.from({ length: phases }, (_, index) => {
    const ofPhase = kernels.filter(({ phase }) => phase === index);
    if (target.stripCount > 1) return roundsForStrips(ofPhase);
    return target.threads > 1 ? roundsOf(ofPhase, 0, target.mostPacked === undefined) : [ofPhase];
  });
}
