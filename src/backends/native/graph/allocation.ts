/** Assigns each buffer an offset for its lifetime, so that a step allocates nothing and stays in cache. */

import { CACHE_LINE_BYTES } from '../../../platform/cache-line.ts';
import { roundUp } from '../system/memory.ts';
import type { CodeTarget } from './builder.ts';
import { accessesOf, type Buffer, type Kernel, type KernelLoop } from './kernel.ts';
import { valueAt } from './size.ts';

/** A buffer, with the indices of the first and last kernels that may access it, counted across all rounds. */
export interface Lifetime {
  readonly buffer: Buffer;
  readonly bytes: number;
  first: number;
  last: number;
}

type Rounds = readonly (readonly Kernel[])[];
type Sharing = Pick<CodeTarget, 'threads' | 'rows' | 'stripCount'>;

/**
 * Strips reuse one buffer, unless the buffer carries values from one round to another. Then each strip has its own
 * part. Returns the stride in bytes between the parts, for each such buffer.
 */
export function stripStridesOf(rounds: Rounds, { rows, stripCount }: Sharing): Map<Buffer, number> {
  const strides = new Map<Buffer, number>();
  const firstRound = new Map<Buffer, Rounds[number]>();
  for (const round of stripCount > 1 ? rounds : []) {
    for (const { buffer } of round.flatMap(accessesOf)) {
      if (!buffer?.perThread || buffer.bound || buffer.isTotal) continue;
      if (!firstRound.has(buffer)) firstRound.set(buffer, round);
      if (firstRound.get(buffer) !== round)
        strides.set(buffer, roundUp(4 * valueAt(buffer.size, rows), CACHE_LINE_BYTES));
    }
  }
  return strides;
}

export function lifetimesOf(rounds: Rounds, sharing: Sharing): Lifetime[] {
  const { threads, rows, stripCount } = sharing;
  const kernels = rounds.flat();
  const stripStrides = stripStridesOf(rounds, sharing);
  const lifetimes = new Map<Buffer, Lifetime>();
  const loopsOf = new Map<Buffer, Set<KernelLoop | undefined>>();
  let place = 0;
  for (const round of rounds) {
    const [start, end] = [place, place + round.length - 1];
    for (const kernel of round) {
      for (const { buffer, thread } of accessesOf(kernel)) {
        if (!buffer || buffer.bound) continue;
        const stripStride = stripStrides.get(buffer);
        const outlivesStrip = stripCount > 1 && (stripStride !== undefined || buffer.isTotal || !buffer.perThread);
        const lifetime = lifetimes.get(buffer) ?? {
          buffer,
          bytes: (stripCount - 1) * (stripStride ?? 0) + 4 * valueAt(buffer.size, rows),
          first: outlivesStrip ? start : place,
          last: place,
        };
        // Another thread may still be using the buffer until the next barrier.
        const isSeenByOthers = threads > 1 && (!buffer.perThread || thread !== undefined);
        lifetime.last = Math.max(lifetime.last, isSeenByOthers || outlivesStrip ? end : place);
        lifetimes.set(buffer, lifetime);
        loopsOf.set(buffer, (loopsOf.get(buffer) ?? new Set()).add(kernel.loop));
      }
      place++;
    }
  }
  // A buffer that is used both inside and outside a loop is live in every iteration.
  for (const lifetime of lifetimes.values()) {
    const loops = loopsOf.get(lifetime.buffer) as Set<KernelLoop | undefined>;
    if (loops.size === 1) continue;
    const isInside = ({ loop }: Kernel): boolean => loop !== undefined && loops.has(loop);
    if (kernels[lifetime.first].loop) lifetime.first = Math.min(lifetime.first, kernels.findIndex(isInside));
    lifetime.last = Math.max(lifetime.last, kernels.findLastIndex(isInside));
  }
  return [...lifetimes.values()];
}

/** First-fit allocation, in order of first use. */
export function pack(lifetimes: readonly Lifetime[]): { bytes: number; offsets: ReadonlyMap<Buffer, number> } {
  const offsets = new Map<Buffer, number>();
  let live: { start: number; end: number; last: number }[] = [];
  let total = 0;
  for (const { buffer, bytes, first, last } of lifetimes.toSorted((a, b) => a.first - b.first)) {
    const room = roundUp(bytes, CACHE_LINE_BYTES);
    live = live.filter((other) => other.last >= first);
    let [start, index] = [0, 0];
    for (; index < live.length && live[index].start < start + room; index++) start = live[index].end;
    live.splice(index, 0, { start, end: start + room, last });
    offsets.set(buffer, start);
    total = Math.max(total, start + room);
  }
  return { bytes: total, offsets };
}
