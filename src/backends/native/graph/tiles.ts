/** Chooses the shape of a tile: the part of a product's result that stays in registers. */
import { CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import type { InstructionSet } from '../vector/language.ts';

type Machine = Pick<InstructionSet, 'lanes' | 'registers'>;

const TALLEST = 12;
/** Two execution units each start one multiply-add per cycle, with a latency of four cycles. */
const UNITS = 2;
const LATENCY = 4;

/** Beside the sums, a tile needs its vectors of the right operand and one value of the left. */
export function tallestTile({ registers }: Machine, vectors: number): number {
  return Math.min(TALLEST, Math.floor((registers - vectors - 1) / vectors));
}

/** Covers `height` with the fewest tiles, of nearly equal heights. */
export function evenTiles(height: number, tallest: number): [height: number, count: number][] {
  const count = Math.ceil(height / tallest);
  const [short, taller] = [Math.floor(height / count), height % count];
  const tiles: [number, number][] = [
    [short + 1, taller],
    [short, count - taller],
  ];
  return tiles.filter(([, many]) => many > 0);
}

/** The lanes of each vector in a run of `width` elements. Only the last may be short. */
export function vectorWidths({ lanes }: Machine, width: number): number[] {
  return Array.from({ length: Math.ceil(width / lanes) }, (_, vector) => Math.min(lanes, width - vector * lanes));
}

/** Cycles for one step of depth, over a panel that is `vectors` wide. */
function cyclesOf(machine: Machine, height: number, vectors: number): number {
  if (vectors === 0) return 0;
  return evenTiles(height, tallestTile(machine, vectors)).reduce((total, [rows, count]) => {
    const loads = rows + vectors;
    // Loads cost a little even when they are not the bottleneck.
    return total + count * (Math.max((rows * vectors) / UNITS, loads / UNITS, LATENCY) + loads / 50);
  }, 0);
}

/** The columns in a panel, for a result of this height and width. */
export function panelWidthFor(machine: Machine, height: number, width: number): number {
  const needed = Math.ceil(width / machine.lanes);
  const cycles = (vectors: number): number =>
    Math.floor(needed / vectors) * cyclesOf(machine, height, vectors) + cyclesOf(machine, height, needed % vectors);
  const choices = [4, 2, 3, 1].filter((vectors) => vectors <= needed && tallestTile(machine, vectors) >= 4);
  // A later choice must win by a clear margin: an even number of vectors fills whole cache lines, and a narrow, tall
  // tile can have more rows than the L1 cache has ways.
  return machine.lanes * choices.reduce((best, vectors) => (cycles(vectors) < 0.96 * cycles(best) ? vectors : best));
}

/**
 * The chunk sizes of a product that skips zeros. `depth` is the bits of a mask word, and a chunk of the right operand
 * stays in the L1 cache for all `rows`. With wider vectors it would not fit, and dense tiles are as fast.
 */
export const SKIPPING = { lanes: 8, depth: 64, mostColumns: 112, rows: 128 };

/** Panels are as wide and even as possible: a narrow one is latency-bound, and almost as slow as a wide one. */
export function skippingPanelWidth(width: number): number {
  const panels = Math.ceil(width / SKIPPING.mostColumns);
  return SKIPPING.lanes * Math.ceil(width / panels / SKIPPING.lanes);
}

/**
 * Vectors as wide as a cache line consume operands faster than the hardware prefetches them. Such processors also have
 * twice the L2 cache of others.
 */
export const loadsWholeLines = ({ lanes }: Machine): boolean => lanes === CACHE_LINE_FLOATS;
