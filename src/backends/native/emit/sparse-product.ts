/**
 * The template for a matrix product whose left operand has many zeros, like a ReLU's output or gradient. A 64-bit mask
 * marks the non-zero steps of depth, and only those are visited, for one row and one panel at a time. The terms keep
 * their order, so the sums equal those of the dense template.
 */

import { CACHE_LINE_BYTES, CACHE_LINE_FLOATS } from '../../../platform/cache-line.ts';
import { type Access, accessesOf, type Indirection, PRODUCT, type Skipping } from '../graph/kernel.ts';
import { equal, fixedPart, ONE } from '../graph/size.ts';
import { SKIPPING, vectorWidths } from '../graph/tiles.ts';
import { type Address, after, at, JumpTarget, type Scalar, type Vector, words } from '../vector/language.ts';
import { sharedSpan, wholeSpan } from './axes.ts';
import { type Frame, Position } from './position.ts';
import { eachThread, type ProductKernel, withPanelAxis } from './product.ts';
import { Evaluator } from './values.ts';

const [ROWS, COLUMNS, DEPTH, PANELS] = [0, 1, 2, 3];
const MASK_BYTES = 8;

class SparseTiles {
  readonly #frame: Frame;
  readonly #kernel: ProductKernel;
  readonly #skipping: Skipping;
  readonly #evaluator: Evaluator;

  constructor(frame: Frame, kernel: ProductKernel, checks: Indirection[]) {
    this.#frame = frame;
    this.#kernel = kernel;
    this.#skipping = kernel.product.skipping as Skipping;
    this.#evaluator = new Evaluator(frame, COLUMNS, checks);
  }

  emit(isDivided: boolean): void {
    const frame = this.#frame;
    const { shape, product } = this.#kernel;
    const { from, count } = isDivided
      ? sharedSpan(frame, shape[ROWS], CACHE_LINE_FLOATS)
      : wholeSpan(frame, shape[ROWS]);
    const start = Position.start(frame, accessesOf(this.#kernel)).fork(ROWS);
    start.advance(ROWS, from);
    const [whole, rest] = [Math.floor(shape[COLUMNS] / product.panelWidth), shape[COLUMNS] % product.panelWidth];
    start.inChunks(ROWS, count, SKIPPING.rows, (position, height) => {
      const end = this.#isRowMajor ? this.#maskRows(position, height) : this.#maskColumns(position, height);
      position.each(PANELS, { from: 0, count: whole }, (panel) => this.#panel(panel, height, product.panelWidth, end));
      if (rest > 0) position.each(PANELS, { from: whole, count: 1 }, (panel) => this.#panel(panel, height, rest, end));
    });
  }

  get #isRowMajor(): boolean {
    const { left, depth } = this.#kernel.product;
    return depth[0] > 0 && equal(left.strides[DEPTH], ONE);
  }

  #pointerTo(position: Position, access: Access): Scalar {
    const { base, offset } = position.addressOf(access);
    return this.#frame.code.scalar('add', base, offset);
  }

  /** Runs `body` on each chunk of depth, at least once, with its length and masks. Returns the masks' end address. */
  #eachChunk(start: Position, body: (position: Position, length: Scalar, masks: Scalar) => void): Scalar {
    const frame = this.#frame;
    const { code } = frame;
    const { product } = this.#kernel;
    const masks = this.#pointerTo(start, this.#skipping.masks);
    const chunks = (first: Position, count: Scalar): void => {
      const position = first.fork(DEPTH);
      const next = code.mark();
      body(position, code.scalar('min', count, SKIPPING.depth), masks);
      position.advance(DEPTH, SKIPPING.depth);
      code.advance(masks, SKIPPING.rows * MASK_BYTES);
      code.advance(count, -SKIPPING.depth);
      code.branch(count, 'greater', 0, next);
    };
    if (product.acrossThreads) eachThread(frame, product, start, chunks);
    else chunks(start, code.assign(wholeSpan(frame, product.depth[0]).count));
    return masks;
  }

  /** `bits` in the lanes where the left operand is not zero. */
  #present(place: Position, lanes: number, bits: Vector | ReturnType<typeof words>): Vector {
    const { code } = this.#frame;
    const values = code.load(place.addressOf(this.#kernel.product.left), lanes);
    return code.apply('andNot', code.apply('equal', values, 0), bits);
  }

  /** Builds the masks for a left operand that is contiguous along the depth. Returns their end address. */
  #maskRows(start: Position, height: Scalar): Scalar {
    const { code } = this.#frame;
    const [depth] = this.#kernel.product.depth;
    const first = this.#pointerTo(start, this.#skipping.masks);
    const end = code.scalar('add', first, Math.ceil(depth / SKIPPING.depth) * SKIPPING.rows * MASK_BYTES);
    start.each(ROWS, { from: 0, count: height }, (row) => {
      const mask = code.assign(first);
      row.inPieces(DEPTH, { from: 0, count: depth }, [SKIPPING.depth], (chunk, length) => {
        for (const half of [0, 32]) {
          let word = code.inRegister(0);
          for (let step = half; step < Math.min(length, half + 32); step += code.lanes) {
            const bits = words(...Array.from({ length: code.lanes }, (_, lane) => 1 << (step - half + lane)));
            const present = this.#present(chunk.ahead(DEPTH, step), Math.min(code.lanes, length - step), bits);
            word = code.apply('or', word, present);
          }
          const merged = code.across((a, b) => code.apply('or', a, b), word);
          code.store(at(mask, half / 8), merged, 1);
        }
        code.advance(mask, SKIPPING.rows * MASK_BYTES);
      });
      code.advance(first, MASK_BYTES);
    });
    return end;
  }

  /** Builds the masks for a left operand that is contiguous along the rows. Returns their end address. */
  #maskColumns(start: Position, height: Scalar): Scalar {
    const { code } = this.#frame;
    return this.#eachChunk(start, (chunk, length, masks) => {
      const mask = code.assign(masks);
      chunk.inPieces(ROWS, { from: 0, count: height }, [code.lanes, 1], (rows, lanes) => {
        const [low, high] = [0, 32].map((from) => {
          const [word, bit] = [code.inRegister(0), code.inRegister(words(1))];
          const count = code.scalar('min', code.scalar('sub', length, from), 32);
          rows.each(DEPTH, { from, count }, (place) => {
            code.applyTo(word, 'or', word, this.#present(place, lanes, bit));
            code.applyTo(bit, 'addInt', bit, bit);
          });
          return word;
        });
        const pairs = [code.apply('zipLow', low, high), code.apply('zipHigh', low, high)];
        for (let row = 0; row < lanes; row += 2) {
          const swaps = [4, 8].filter((distance) => row & distance);
          const quad = swaps.reduce(
            (vector, distance) => code.counted('swapLanes', vector, distance),
            pairs[(row / 2) % 2],
          );
          code.store(at(mask, row * MASK_BYTES), quad, Math.min(4, 2 * lanes));
        }
        code.advance(mask, lanes * MASK_BYTES);
      });
    });
  }

  #panel(start: Position, height: Scalar, width: number, masksEnd: Scalar): void {
    const { code } = this.#frame;
    const { left, right, panelWidth } = this.#kernel.product;
    const widths = vectorWidths(code, width);
    const firstMasks = this.#pointerTo(start, this.#skipping.masks);
    const lastMasks = code.scalar('sub', masksEnd, SKIPPING.rows * MASK_BYTES);
    this.#eachChunk(start, (chunk, _, masks) => {
      const [mask, partial] = [code.assign(masks), this.#pointerTo(start, this.#skipping.sums)];
      const coming = code.scalar('add', this.#pointerTo(chunk, right), 4 * SKIPPING.depth * panelWidth);
      const sumAt = (vector: number): Address => at(partial, 4 * code.lanes * vector);
      chunk.each(ROWS, { from: 0, count: height }, (row) => {
        const sums = widths.map(() => code.apply('copy', 0));
        code.unless(masks, 'equal', firstMasks, () => {
          for (const [vector, sum] of sums.entries()) code.applyTo(sum, 'copy', sumAt(vector));
        });
        this.#prefetch(row, coming);
        this.#addTerms(code.loadScalar(at(mask)), row.addressOf(left), row.addressOf(right), sums);
        const [last, done] = [new JumpTarget(), new JumpTarget()];
        code.branch(masks, 'equal', lastMasks, last);
        for (const [vector, sum] of sums.entries()) code.store(sumAt(vector), sum);
        code.jump(done);
        code.mark(last);
        for (const [vector, sum] of sums.entries()) {
          const place = { position: row.ahead(COLUMNS, vector * code.lanes), lanes: widths[vector] };
          const values = this.#evaluator.at(place, new Map([[PRODUCT, sum]]));
          for (const store of this.#kernel.stores) values.store(store);
        }
        code.mark(done);
        code.advance(mask, MASK_BYTES);
        code.advance(partial, 4 * panelWidth);
      });
    });
  }

  /** The hardware prefetcher cannot predict the order in which either operand is read. */
  #prefetch(row: Position, coming: Scalar): void {
    const { code } = this.#frame;
    const { left, panelWidth } = this.#kernel.product;
    const linesEachRow = Math.ceil((4 * SKIPPING.depth * panelWidth) / SKIPPING.rows / CACHE_LINE_BYTES);
    for (let line = 0; line < linesEachRow; line++)
      code.emit({ is: 'prefetch', from: at(coming, line * CACHE_LINE_BYTES) });
    code.advance(coming, linesEachRow * CACHE_LINE_BYTES);
    if (!this.#isRowMajor) return;
    for (let step = 0; step < SKIPPING.depth; step += CACHE_LINE_FLOATS) {
      code.emit({ is: 'prefetch', from: row.ahead(ROWS, 2).ahead(DEPTH, step).addressOf(left) });
    }
  }

  #addTerms(bits: Scalar, factors: Address, panel: Address, sums: readonly Vector[]): void {
    const { code } = this.#frame;
    const { left, right } = this.#kernel.product;
    code.unless(bits, 'equal', 0, () => {
      const next = code.mark();
      const step = code.takeLowestBit(bits);
      const factor = code.broadcast({
        ...factors,
        index: code.scalar('mul', step, 4 * fixedPart(left.strides[DEPTH])),
      });
      const terms = code.scalar('mul', step, 4 * fixedPart(right.strides[DEPTH]));
      code.advance(terms, panel.base);
      for (const [vector, sum] of sums.entries()) {
        code.applyTo(sum, 'multiplyAdd', factor, after(at(terms, panel.offset), 4 * code.lanes * vector), sum);
      }
      code.branch(bits, 'unequal', 0, next);
    });
  }
}

export function emitSparseProduct(
  frame: Frame,
  kernel: ProductKernel,
  isDivided: boolean,
  checks: Indirection[],
): void {
  new SparseTiles(frame, withPanelAxis(kernel), checks).emit(isDivided);
}
