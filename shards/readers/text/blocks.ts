import { evenRanges } from '../../core/partitioning.ts';
import { type Extent, readExtent, sizeOf } from '../files/source.ts';
import { faultError, MAX_ROW_BYTES } from './place.ts';

/** An executor parses a block at a time, so this bounds the memory that parsing takes. */
export const BLOCK_BYTES = 2 * 2 ** 20;

/** Given bytes that begin with a record, the first start of a record from `least` on, or -1 if they end before it. */
export type BoundaryFinder = (bytes: Buffer, least: number, where: Extent) => number;

/** The records of one file, with what its format needs to parse them. */
export interface Body<Layout> extends Extent {
  readonly layout: Layout;
}

/** Finds where blocks of whole records end. */
export class Cutter<Layout> {
  readonly #subject: string;
  readonly #finderFor: (layout: Layout) => BoundaryFinder;
  readonly #window = Buffer.allocUnsafeSlow(BLOCK_BYTES + 2 ** 16);

  constructor(subject: string, finderFor: (layout: Layout) => BoundaryFinder) {
    this.#subject = subject;
    this.#finderFor = finderFor;
  }

  /** The block from `start` to the first boundary at or after `target`. */
  async block(body: Body<Layout>, start: number, target: number): Promise<Body<Layout>> {
    if (target >= body.end) return { ...body, start };
    const find = this.#finderFor(body.layout);
    for (let reach = 2 ** 12; reach <= MAX_ROW_BYTES; reach *= 16) {
      const end = Math.min(body.end, target + reach);
      const extent = { file: body.file, start, end };
      const length = find(await readExtent(extent, this.#window), target - start, extent);
      if (length >= 0) return { ...body, start, end: start + length };
      if (end === body.end) return { ...body, start };
    }
    throw await faultError(this.#subject, {
      place: { file: body.file, offset: target, lines: 0 },
      problem:
        `the row is longer than ${MAX_ROW_BYTES / 2 ** 20} MiB, which is the limit. ` +
        'Look for a quote or a bracket, here or above, that is never closed.',
    });
  }

  /** Deals the bodies, in order, to partitions of near-equal bytes. Each is a list of blocks. */
  async partitions(bodies: readonly Body<Layout>[], count: number): Promise<Body<Layout>[][]> {
    const ranges = evenRanges(sizeOf(bodies), count);
    const partitions = ranges.map((): Body<Layout>[] => []);
    let partition = 0;
    let dealt = 0;
    for (const body of bodies) {
      for (let start = body.start; start < body.end; ) {
        while (dealt >= ranges[partition][1]) partition++;
        const block = await this.block(body, start, start + Math.min(BLOCK_BYTES, ranges[partition][1] - dealt));
        partitions[partition].push(block);
        dealt += block.end - start;
        start = block.end;
      }
    }
    return partitions;
  }
}
