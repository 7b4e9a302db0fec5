/** Lays out the arrays of the pieces that a rank updates. Neighbours compute the same layout to find those arrays. */

import { stateSlots } from '../optim/updater.ts';
import { CACHE_LINE_FLOATS } from '../platform/cache-line.ts';
import type { HeldPiece } from './aggregation/holdings.ts';
import type { ReplicaStart, Stretch } from './protocol.ts';

export interface LivePiece extends HeldPiece {
  readonly values: Float32Array;
  readonly optimizerState: readonly Float32Array[];
  readonly extras: Readonly<Record<string, Float32Array>>;
}

/** Returns zeroed memory for one kind of array. Kinds are numbered from 0: the optimizer's slots, then the extras. */
type VectorSource = (kind: number, length: number) => Float32Array;

type Shape = Pick<ReplicaStart, 'setup' | 'extras'>;

const roomFor = ({ start, end }: HeldPiece): number => Math.ceil((end - start) / CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS;

/** For each kind of array, whether a piece has one. */
function kindsOf({ setup, extras }: Shape): { key?: string; has(piece: HeldPiece): boolean }[] {
  const slots = Array.from({ length: stateSlots(setup.optimizer) }, () => ({ has: () => true }));
  const keys = [...new Set(extras.flat())];
  return [...slots, ...keys.map((key) => ({ key, has: ({ weight }: HeldPiece) => extras[weight].includes(key) }))];
}

/** The length of each vector that `layOutPieces` asks for. */
export function vectorLengths(start: Shape, held: readonly HeldPiece[]): number[] {
  return kindsOf(start).map(({ has }) => held.filter(has).reduce((total, piece) => total + roomFor(piece), 0));
}

export function layOutPieces(
  start: Shape,
  held: readonly HeldPiece[],
  weights: Float32Array,
  source: VectorSource,
): LivePiece[] {
  const kinds = kindsOf(start);
  const rests = vectorLengths(start, held).map((length, kind) => source(kind, length));
  return held.map((piece) => {
    const optimizerState: Float32Array[] = [];
    const extras: Record<string, Float32Array> = {};
    for (const [kind, { key, has }] of kinds.entries()) {
      if (!has(piece)) continue;
      const array = rests[kind].subarray(0, piece.end - piece.start);
      rests[kind] = rests[kind].subarray(roomFor(piece));
      if (key === undefined) optimizerState.push(array);
      else extras[key] = array;
    }
    return { ...piece, values: weights.subarray(piece.start, piece.end), optimizerState, extras };
  });
}

/** One of the arrays of a piece, or of a whole weight. */
export function arrayOf<Values, State>(
  owner: { values: Values; optimizerState: readonly State[]; extras: Record<string, Values> },
  array: Stretch['array'],
): Values | State {
  if (typeof array === 'number') return owner.optimizerState[array];
  return array === 'values' ? owner.values : owner.extras[array];
}
