/**
 * What one executor updates. For a given number of ranks, every weight is cut into the same slices, one for each rank,
 * however the ranks are connected. An executor that holds a whole weight holds it as all of those slices. So a norm is
 * always the same partial sums, added in rank order, and has the same bits.
 */
import type { Program } from '../../backends/contract.ts';
import { cutSlices, evenCut, type Piece, type Slicing, type Table, tablesOf } from './slices.ts';
import type { Team } from './team.ts';

export interface HeldPiece extends Piece {
  /** The rank whose slice it is. */
  readonly slice: number;
  /** Whether other ranks hold the rest of this weight, so that its norms must be summed across ranks. */
  readonly sliced: boolean;
  /** For an embedding: its index among the tables, and the row at which the piece starts. */
  readonly table?: { readonly index: number; readonly firstRow: number };
}

export interface Holdings {
  /** Every rank lists the same weights in the same order. */
  readonly own: readonly HeldPiece[];
  /**
   * Remote ranks' slices of small tables, which this rank also updates, because that costs less than fetching rows. If
   * there are any, every other weight gets an empty piece, so that both lists cover the same weights.
   */
  readonly mirrored: readonly HeldPiece[];
}

/** `fetched` are the tables whose rows hosts fetch from each other: see `lookups.ts`. */
export function holdingsOf(program: Program, slicing: Slicing, team: Team, fetched: readonly Table[]): Holdings {
  const { rank, size, sharesMemory, represented } = team;
  const { pieces } = cutSlices(program.signature, size, true);
  const everySlice = Array.from({ length: size }, (_, slice) => slice);
  const dense = (slices: readonly number[], sliced: boolean): HeldPiece[] =>
    pieces[0].flatMap((_, place) => slices.map((slice) => ({ ...pieces[slice][place], slice, sliced })));
  const tables = tablesOf(program.signature).map(({ weight, offset, height, width }, index) => ({
    isFetched: fetched.some((table) => table.weight === weight),
    pieceOf(slice: number, sliced = true): HeldPiece {
      const [firstRow, endRow] = evenCut(height, size, slice);
      const [start, end] = [offset + firstRow * width, offset + endRow * width];
      return { weight, start, end, slice, sliced, table: { index, firstRow } };
    },
  }));
  const ownDense = dense(slicing.sliced ? [rank] : everySlice, slicing.sliced);
  const ownTables = tables.flatMap(({ isFetched, pieceOf }) =>
    sharesMemory || isFetched ? pieceOf(rank) : everySlice.map((slice) => pieceOf(slice, false)),
  );
  const own = [...ownDense, ...ownTables];
  if (!sharesMemory || represented.length === 0 || tables.every(({ isFetched }) => isFetched)) {
    return { own, mirrored: [] };
  }
  const emptied = (piece: HeldPiece): HeldPiece => ({ ...piece, end: piece.start });
  const mirroredTables = tables.flatMap(({ isFetched, pieceOf }) =>
    isFetched ? emptied(pieceOf(rank)) : represented.map((slice) => pieceOf(slice)),
  );
  return { own, mirrored: [...ownDense.map(emptied), ...mirroredTables] };
}
