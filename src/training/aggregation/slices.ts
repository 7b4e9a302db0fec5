import type { Program } from '../../backends/contract.ts';
import type { Signature, WeightRole, WeightSlot } from '../../plan/signature.ts';
import { type AggregationOptions, aggregationFor } from './choose.ts';

/** A range of one weight, as offsets into the flat vector. It may be empty. */
export interface Piece {
  readonly weight: number;
  readonly start: number;
  readonly end: number;
}

/** Which rank updates which of the dense weights. */
export interface Slicing {
  /** Whether each executor updates a slice and publishes it (two hops), or repeats the whole update (one hop). */
  readonly sliced: boolean;
  /** By rank: one piece for each dense weight, in an order that all ranks share. */
  readonly pieces: readonly (readonly Piece[])[];
}

/** An embedding whose gradient is ids and rows. */
export interface Table extends WeightSlot {
  readonly weight: number;
  readonly height: number;
  readonly width: number;
}

// Up to three executors, sending the whole gradient to each peer costs no more than twice the model's size.
const MAX_EXECUTORS_FOR_ONE_HOP = 3;
// Up to this many weights, repeating the update takes less time than a second hop.
const MAX_WEIGHTS_FOR_ONE_HOP = 1 << 17;

export function flatSize({ weights }: Signature): number {
  return weights.reduce((total, { size }) => total + size, 0);
}

export function tablesOf({ weights }: Signature): Table[] {
  return weights.flatMap((slot, weight) =>
    slot.role === 'sparse' ? [{ ...slot, weight, height: slot.shape[0], width: slot.size / slot.shape[0] }] : [],
  );
}

export function sizeOfRole({ weights }: Signature, role: WeightRole): number {
  return weights.reduce((total, slot) => total + (slot.role === role ? slot.size : 0), 0);
}

/** Neighbours share one copy of the weights and cannot each repeat its update, so shared memory implies slices. */
export function slicingFor(
  { program, aggregation }: { program: Program; aggregation?: AggregationOptions },
  executors: number,
  sharesMemory = false,
): Slicing {
  const isLarge = sizeOfRole(program.signature, 'dense') > MAX_WEIGHTS_FOR_ONE_HOP;
  const isWorthTwoHops = executors > (isLarge ? 1 : MAX_EXECUTORS_FOR_ONE_HOP);
  return cutSlices(
    program.signature,
    executors,
    aggregationFor(aggregation).stepsTogether && (sharesMemory || isWorthTwoHops),
  );
}

export function cutSlices(signature: Signature, executors: number, sliced: boolean): Slicing {
  const dense = [...signature.weights.entries()].filter(([, { role }]) => role === 'dense');
  dense.sort(([, a], [, b]) => a.offset - b.offset);
  const total = sizeOfRole(signature, 'dense');
  const pieces = Array.from({ length: executors }, (_, rank) => {
    const [from, to] = sliced ? evenCut(total, executors, rank) : [0, total];
    let before = 0;
    return dense.map(([weight, { offset, size }]) => {
      const within = (place: number): number => offset + Math.min(size, Math.max(0, place - before));
      const piece = { weight, start: within(from), end: within(to) };
      before += size;
      return piece;
    });
  });
  return { sliced, pieces };
}

/** The bounds of part `index`, when `length` values are cut into parts that differ by at most one. */
export function evenCut(length: number, parts: number, index: number): [number, number] {
  const boundary = (part: number): number => part * Math.floor(length / parts) + Math.min(part, length % parts);
  return [boundary(index), boundary(index + 1)];
}

export function totalLength(pieces: readonly Piece[]): number {
  return pieces.reduce((total, { start, end }) => total + end - start, 0);
}

/** Joins adjacent pieces, so that a message has few parts. */
export function joinedRanges(pieces: readonly Piece[]): [number, number][] {
  const ranges: [number, number][] = [];
  for (const { start, end } of pieces) {
    const last = ranges.at(-1);
    if (last?.[1] === start) last[1] = end;
    else if (end > start) ranges.push([start, end]);
  }
  return ranges;
}
