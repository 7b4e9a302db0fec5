/** The shape of the block of a product that stays in registers. */
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import type { InstructionSet } from '../vector/language.ts';

type Machine = Pick<InstructionSet, 'lanes' | 'registers'>;

const TALLEST = 12;
/** Two units start a multiply-add each cycle, and one that waits for another does so for four. */
const UNITS = 2;
const LATENCY = 4;

/** Beside the sums, a tile needs its vectors of the right operand and one value of the left. */
export function tallestTile({ registers }: Machine, vectors: number): number {
  return Math.min(TALLEST, Math.floor((registers - vectors - 1) / vectors));
}

/** Covers `height` with the fewest tiles, of heights as near each other as can be: pairs of a height and a count. */
export function evenTiles(height: number, tallest: number): [height: number, count: number][] {
  const count = Math.ceil(height / tallest);
  const [short, taller] = [Math.floor(height / count), height % count];
  const tiles: [number, number][] = [
    [short + 1, taller],
    [short, count - taller],
  ];
  return tiles.filter(([, many]) => many > 0);
}

/** The lanes of each vector in a stretch of `width` elements. Only the last may be short. */
export function vectorWidths({ lanes }: Machine, width: number): number[] {
  return Array.from({ length: Math.ceil(width / lanes) }, (_, vector) => Math.min(lanes, width - vector * lanes));
}

/** Cycles for one step of depth, over a panel of so many vectors. */
function cyclesOf(machine: Machine, height: number, vectors: number): number {
  if (vectors === 0) return 0;
  return evenTiles(height, tallestTile(machine, vectors)).reduce((total, [rows, count]) => {
    const loads = rows + vectors;
    // Loads cost a little even where they are not the limit.
    return total + count * (Math.max((rows * vectors) / UNITS, loads / UNITS, LATENCY) + loads / 50);
  }, 0);
}

/** The columns in a panel, for a result of this height and width. */
export function panelWidthFor(machine: Machine, height: number, width: number): number {
  const needed = Math.ceil(width / machine.lanes);
  const cycles = (vectors: number): number =>
    Math.floor(needed / vectors) * cyclesOf(machine, height, vectors) + cyclesOf(machine, height, needed % vectors);
  const choices = [4, 2, 3, 1].filter((vectors) => vectors <= needed && tallestTile(machine, vectors) >= 4);
  // Earlier choices have to be beaten clearly. An even number of vectors fills whole cache lines, and the rows of a
  // narrow, tall tile can be more than the ways of the first-level cache.
  return machine.lanes * choices.reduce((best, vectors) => (cycles(vectors) < 0.96 * cycles(best) ? vectors : best));
}

/**
 * The block of a product that passes over zeros: its depth is the bits of a word, and its part of the right operand
 * stays in the first-level cache for all its rows. With wider vectors it would not, and a tile is as quick.
 */
export const SKIPPING = { lanes: 8, depth: 64, mostColumns: 112, rows: 128 };

/** Panels as wide and as alike as can be, since a narrow one waits for its few sums and is hardly quicker. */
export function skippingPanelWidth(width: number): number {
  const panels = Math.ceil(width / SKIPPING.mostColumns);
  return SKIPPING.lanes * Math.ceil(width / panels / SKIPPING.lanes);
}

/**
 * Vectors as wide as a line use up operands faster than the processor fetches them ahead. Such processors also have
 * twice the second-level cache of others.
 */
export const loadsWholeLines = ({ lanes }: Machine): boolean => lanes === CACHE_LINE_FLOATS;
