/** Which rank holds and updates which weights, once neighbours are known. Any rank can compute this for any other. */
import { stateSlots } from '../optim/updater.ts';
import { CACHE_LINE_FLOATS } from '../platform/cache-line.ts';
import { aggregationFor } from './aggregation/choose.ts';
import { type HeldPiece, type Holdings, holdingsOf } from './aggregation/holdings.ts';
import { fetchableTables, type TableLookups } from './aggregation/lookups.ts';
import { flatSize, type Slicing, sizeOfRole, slicingFor, totalLength } from './aggregation/slices.ts';
import { type Neighbourhoods, Team, withoutNeighbours } from './aggregation/team.ts';
import type { ReplicaStart, WeightRange } from './protocol.ts';

export interface ReplicaLayout {
  readonly team: Team;
  readonly slicing: Slicing;
  /** The tables whose rows hosts fetch from each other. */
  readonly fetched: readonly TableLookups[];
  holdingsOf(rank: number): Holdings;
}

export function replicaLayoutOf({ setup, rank, keepsWholeTables }: ReplicaStart, found: Neighbourhoods): ReplicaLayout {
  const { program, optimizer } = setup;
  const { stepsTogether } = aggregationFor(setup.aggregation);
  const neighbourhoods = stepsTogether ? found : withoutNeighbours(1);
  const team = new Team(stepsTogether ? rank : 0, neighbourhoods);
  const slicing = slicingFor(setup, team.size, team.sharesMemory);
  const savesState = neighbourhoods.length > 1 && stateSlots(optimizer) > 0 && !keepsWholeTables;
  const fetched = savesState ? fetchableTables(program) : [];
  const holdingsOfRank = (of: number): Holdings => holdingsOf(program, slicing, new Team(of, neighbourhoods), fetched);
  return { team, slicing, fetched, holdingsOf: holdingsOfRank };
}

/** The bytes that a rank will write to. Omits buffers that a step only partly touches, like a table's gradient. */
export function bytesHeld(start: ReplicaStart, { team, slicing, holdingsOf }: ReplicaLayout): number {
  const { program, microBatches } = start.setup;
  const { own, mirrored } = holdingsOf(team.rank);
  const floats = [
    team.leads ? flatSize(program.signature) : 0,
    (microBatches > 1 ? 2 : 1) * sizeOfRole(program.signature, 'dense'),
    team.remote.length * totalLength(slicing.pieces[team.rank]),
    ...vectorLengths(start, [...own, ...mirrored]),
  ];
  return 4 * floats.reduce((total, each) => total + each);
}

export interface LivePiece extends HeldPiece {
  readonly values: Float32Array;
  readonly optimizerState: readonly Float32Array[];
  readonly extras: Readonly<Record<string, Float32Array>>;
}

/** Returns zeroed memory for one kind of array. Kinds are numbered from 0: the optimizer's slots, then the extras. */
type VectorSource = (kind: number, length: number) => Float32Array;

type Shape = Pick<ReplicaStart, 'setup' | 'extras'>;

const paddedLength = ({ start, end }: HeldPiece): number =>
  Math.ceil((end - start) / CACHE_LINE_FLOATS) * CACHE_LINE_FLOATS;

/** For each kind of array, whether a piece has one. */
function kindsOf({ setup, extras }: Shape): { key?: string; has(piece: HeldPiece): boolean }[] {
  const slots = Array.from({ length: stateSlots(setup.optimizer) }, () => ({ has: () => true }));
  const keys = [...new Set(extras.flat())];
  return [...slots, ...keys.map((key) => ({ key, has: ({ weight }: HeldPiece) => extras[weight].includes(key) }))];
}

/** The length of each vector that `layOutPieces` asks for. */
export function vectorLengths(start: Shape, held: readonly HeldPiece[]): number[] {
  return kindsOf(start).map(({ has }) => held.filter(has).reduce((total, piece) => total + paddedLength(piece), 0));
}

/** Lays out the arrays of the pieces that a rank updates. Neighbours compute the same layout to find those arrays. */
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
      rests[kind] = rests[kind].subarray(paddedLength(piece));
      if (key === undefined) optimizerState.push(array);
      else extras[key] = array;
    }
    return { ...piece, values: weights.subarray(piece.start, piece.end), optimizerState, extras };
  });
}

/** One of the arrays of a piece, or of a whole weight. */
export function arrayOf<Values, State>(
  owner: { values: Values; optimizerState: readonly State[]; extras: Record<string, Values> },
  array: WeightRange['array'],
): Values | State {
  if (typeof array === 'number') return owner.optimizerState[array];
  return array === 'values' ? owner.values : owner.extras[array];
}
