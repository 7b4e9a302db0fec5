import { evenRanges } from '../../core/partitioning.ts';
import { type Extent, extentBytes, readExtent } from '../files/source.ts';
import { CHUNK_BYTES, faultError, MAX_LINE_BYTES, ROW_TOO_LONG } from './place.ts';

/** How far before a cut a guess begins to look. */
const RUN_UP_BYTES = 2 ** 16;

/** Given bytes that begin with a record, the first start of a record from `least` on, or -1 if they end before it. */
export type BoundaryFinder = (bytes: Buffer, least: number, where: Extent) => number;

/** The records of one file, with what its format needs to parse them. */
export interface FileBody<Layout> extends Extent {
  readonly layout: Layout;
  /** Set when `end` is a guess, which whoever reads up to it must check. */
  readonly isGuess?: boolean;
}

/** Finds where blocks of whole records end. */
export class Cutter<Layout> {
  readonly #subject: string;
  readonly #finderFor: (layout: Layout) => BoundaryFinder;
  readonly #window = Buffer.allocUnsafeSlow(CHUNK_BYTES + 2 ** 16);

  constructor(subject: string, finderFor: (layout: Layout) => BoundaryFinder) {
    this.#subject = subject;
    this.#finderFor = finderFor;
  }

  /** The block from `start` to the first boundary at or after `target`, as seen from `from`. */
  async block(body: FileBody<Layout>, start: number, target: number, from = start): Promise<FileBody<Layout>> {
    if (target >= body.end) return { ...body, start };
    const find = this.#finderFor(body.layout);
    for (let reach = 2 ** 12; reach <= MAX_LINE_BYTES; reach *= 16) {
      const end = Math.min(body.end, target + reach);
      const extent = { file: body.file, start: from, end };
      const length = find(await readExtent(extent, this.#window), target - from, extent);
      if (length >= 0) return { ...body, start, end: from + length };
      if (end === body.end) return { ...body, start };
    }
    throw await faultError(this.#subject, { place: { file: body.file, offset: target }, problem: ROW_TOO_LONG });
  }

  /** Deals the bodies, in order, to partitions of near-equal bytes. Each is a list of blocks. It reads every byte. */
  partitions(bodies: readonly FileBody<Layout>[], count: number): Promise<FileBody<Layout>[][]> {
    return this.#deal(bodies, count, (body, start, target) =>
      this.block(body, start, Math.min(target, start + CHUNK_BYTES)),
    );
  }

  /**
   * The same partitions, nearly always, from the bytes just before each cut. This is for a format whose finder, started
   * in the middle of a record, soon falls into step.
   */
  guessPartitions(bodies: readonly FileBody<Layout>[], count: number): Promise<FileBody<Layout>[][]> {
    const guess = async (body: FileBody<Layout>, start: number, target: number): Promise<FileBody<Layout>> => {
      const block = await this.block(body, start, target, Math.max(start, target - RUN_UP_BYTES));
      return { ...block, isGuess: block.end < body.end };
    };
    // A finder that is out of step may see a row that is too long where there is none.
    return this.#deal(bodies, count, guess).catch(() => this.partitions(bodies, count));
  }

  async #deal(
    bodies: readonly FileBody<Layout>[],
    count: number,
    cut: (body: FileBody<Layout>, start: number, target: number) => Promise<FileBody<Layout>>,
  ): Promise<FileBody<Layout>[][]> {
    const ranges = evenRanges(extentBytes(bodies), count);
    const partitions = ranges.map((): FileBody<Layout>[] => []);
    let partition = 0;
    let dealt = 0;
    for (const body of bodies) {
      for (let start = body.start; start < body.end; ) {
        while (dealt >= ranges[partition][1]) partition++;
        const block = await cut(body, start, start + ranges[partition][1] - dealt);
        partitions[partition].push(block);
        dealt += block.end - start;
        start = block.end;
      }
    }
    return partitions;
  }
}
