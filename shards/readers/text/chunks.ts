import { evenRanges } from '../../core/partitioning.ts';
import { type Extent, extentBytes, readExtent } from '../files/source.ts';
import { CHUNK_BYTES, errorFromProblem, MAX_LINE_BYTES, ROW_TOO_LONG } from './position.ts';

/** How far before the target offset the search for a guessed boundary starts. */
const LOOKBACK_BYTES = 2 ** 16;

/** Given bytes that begin with a record, returns the first record boundary at or after `least`, or else -1. */
export type BoundaryFinder = (bytes: Buffer, least: number, where: Extent) => number;

/** A range of whole records in one file, with the layout that is needed to parse them. */
export interface FileBody<Layout> extends Extent {
  readonly layout: Layout;
  /** Set if `end` is a guessed boundary, which the parser must verify. */
  readonly isGuess?: boolean;
}

/** Splits files into chunks of whole records. */
export class Chunker<Layout> {
  readonly #subject: string;
  readonly #finderFor: (layout: Layout) => BoundaryFinder;
  readonly #window = Buffer.allocUnsafeSlow(CHUNK_BYTES + 2 ** 16);

  constructor(subject: string, finderFor: (layout: Layout) => BoundaryFinder) {
    this.#subject = subject;
    this.#finderFor = finderFor;
  }

  /** The chunk from `start` to the first boundary at or after `target`. The search begins at `from`. */
  async chunk(body: FileBody<Layout>, start: number, target: number, from = start): Promise<FileBody<Layout>> {
    if (target >= body.end) return { ...body, start };
    const find = this.#finderFor(body.layout);
    for (let reach = 2 ** 12; reach <= MAX_LINE_BYTES; reach *= 16) {
      const end = Math.min(body.end, target + reach);
      const extent = { file: body.file, start: from, end };
      const length = find(await readExtent(extent, this.#window), target - from, extent);
      if (length >= 0) return { ...body, start, end: from + length };
      if (end === body.end) return { ...body, start };
    }
    throw await errorFromProblem(this.#subject, {
      position: { file: body.file, offset: target },
      message: ROW_TOO_LONG,
    });
  }

  /** Splits the bodies, in order, into partitions of near-equal size, each a list of chunks. This reads every byte. */
  partitions(bodies: readonly FileBody<Layout>[], count: number): Promise<FileBody<Layout>[][]> {
    return this.#split(bodies, count, (body, start, target) =>
      this.chunk(body, start, Math.min(target, start + CHUNK_BYTES)),
    );
  }

  /**
   * Nearly always gives the same result as `partitions`, but reads only the bytes just before each boundary. It suits a
   * format whose finder soon resynchronises when started in the middle of a record.
   */
  guessPartitions(bodies: readonly FileBody<Layout>[], count: number): Promise<FileBody<Layout>[][]> {
    const guess = async (body: FileBody<Layout>, start: number, target: number): Promise<FileBody<Layout>> => {
      const chunk = await this.chunk(body, start, target, Math.max(start, target - LOOKBACK_BYTES));
      return { ...chunk, isGuess: chunk.end < body.end };
    };
    // A finder that has not resynchronised may wrongly report a row that is too long.
    return this.#split(bodies, count, guess).catch(() => this.partitions(bodies, count));
  }

  async #split(
    bodies: readonly FileBody<Layout>[],
    count: number,
    cut: (body: FileBody<Layout>, start: number, target: number) => Promise<FileBody<Layout>>,
  ): Promise<FileBody<Layout>[][]> {
    const ranges = evenRanges(extentBytes(bodies), count);
    const partitions = ranges.map((): FileBody<Layout>[] => []);
    let partition = 0;
    let assigned = 0;
    for (const body of bodies) {
      for (let start = body.start; start < body.end; ) {
        while (assigned >= ranges[partition][1]) partition++;
        const chunk = await cut(body, start, start + ranges[partition][1] - assigned);
        partitions[partition].push(chunk);
        assigned += chunk.end - start;
        start = chunk.end;
      }
    }
    return partitions;
  }
}
