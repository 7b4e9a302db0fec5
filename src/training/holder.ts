import type { Arena } from '../optim/arena.ts';
import type { SharedMemory } from './aggregation/shared/memory.ts';
import { arrayOf, type LivePiece, layOutPieces, type ReplicaLayout } from './layout.ts';
import type { PieceBounds, ReplicaStart, WeightRange } from './protocol.ts';

interface HolderParts extends Pick<ReplicaLayout, 'team' | 'holdingsOf'> {
  readonly weights: Float32Array;
  readonly arena: Arena;
  readonly shared?: SharedMemory;
}

const keyOf = ({ weight, slice }: { weight: number; slice: number }): string => `${weight} ${slice}`;

/** One executor's weights and optimizer state, with access to its neighbours' state in shared memory. */
export class StateHolder {
  readonly own: readonly LivePiece[];
  readonly mirrored: readonly LivePiece[];
  readonly #start: ReplicaStart;
  readonly #parts: HolderParts;
  readonly #pieces: Map<string, LivePiece>;

  constructor(start: ReplicaStart, parts: HolderParts) {
    const { weights, arena, team, holdingsOf } = parts;
    this.#start = start;
    this.#parts = parts;
    this.own = this.#piecesOf(team.rank);
    this.mirrored = layOutPieces(start, holdingsOf(team.rank).mirrored, weights, (_, length) => arena.floats(length));
    // Where both lists have a piece of the same slice, the mirrored one is an empty placeholder, so `own` wins.
    this.#pieces = new Map([...this.mirrored, ...this.own].map((piece) => [keyOf(piece), piece]));
  }

  get bounds(): PieceBounds[] {
    const { weights } = this.#start.setup.program.signature;
    return [...this.#pieces.values()].map(({ weight, slice, start, end }) => ({
      weight,
      slice,
      start: start - weights[weight].offset,
      length: end - start,
    }));
  }

  /** The range may be in a lost neighbour's slice. Its state is then copied, so that it does not stay resident here. */
  read(range: WeightRange): Float32Array {
    const { neighbours, rank } = this.#parts.team;
    const view = this.viewOf(range);
    const isNeighbours = range.array !== 'values' && range.slice !== rank && neighbours.includes(range.slice);
    return (isNeighbours && this.#parts.shared?.copyAndEvict(view)) || view;
  }

  /** A view of the live array, not a copy. */
  viewOf(range: WeightRange): Float32Array {
    const { weight, slice, array, length } = range;
    const start = this.#start.setup.program.signature.weights[weight].offset + range.start;
    if (array === 'values') return this.#parts.weights.subarray(start, start + length);
    if (!this.#pieces.has(keyOf(range)) && this.#parts.team.neighbours.includes(slice)) {
      for (const piece of this.#piecesOf(slice)) this.#pieces.set(keyOf(piece), piece);
    }
    const piece = this.#pieces.get(keyOf(range));
    if (!piece) throw new Error(`This executor holds nothing of slice ${slice}.`);
    return arrayOf(piece, array).subarray(start - piece.start, start - piece.start + length);
  }

  #piecesOf(rank: number): LivePiece[] {
    const { weights, arena, shared, holdingsOf } = this.#parts;
    return layOutPieces(
      this.#start,
      holdingsOf(rank).own,
      weights,
      (kind, length) => shared?.stateOf(rank, kind, length) ?? arena.floats(length),
    );
  }
}
