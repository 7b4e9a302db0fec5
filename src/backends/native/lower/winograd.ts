/**
 * Winograd convolutions along an image's last spatial axis, which halve the arithmetic of a 3×3 filter. Tiles of that
 * axis are transformed to a few points. At each point there is a direct convolution over the other axes, and its
 * results are transformed back. The gradients are the transposes of those steps. Transforming one axis causes far less
 * rounding error than transforming two.
 */
import type { Window } from '../../../plan/operators.ts';
import type { Shape } from '../../../plan/plan.ts';
import type { KernelBuilder } from '../graph/builder.ts';
import { type Expr, integer } from '../graph/kernel.ts';
import { type Size, sizeFrom, ZERO } from '../graph/size.ts';
import { narrowed, reshaped, restride, type Tensor, type View, viewAxesOf, withLeaves } from '../graph/tensor.ts';
import { accumulateInto, contract, type Operands } from './contraction.ts';
import { fromPoints, type Matrices, matricesOf, type PointCount, toPoints } from './toom-cook.ts';
import {
  filterGradientProduct,
  flipped,
  forwardProduct,
  gatheringMargins,
  scatteringProduct,
} from './window-products.ts';
import { areaOf, type Margins, padded, unpadded } from './windows.ts';

/** With fewer input or output channels, or more of the arithmetic left, the transforms cost what they save. */
const MIN_CHANNELS = 16;
const MAX_LEFT = 0.65;

/** The slice at one index of an axis, without that axis. */
function sliceAt<Kind extends Tensor>(tensor: Kind, axis: number, place: number): Kind {
  const starts = tensor.shape.map(() => ZERO).with(axis, sizeFrom(place));
  return restride(tensor, viewAxesOf(tensor).toSpliced(axis, 1), starts);
}

function slicesOf<Kind extends Tensor>(tensor: Kind, axis: number): Kind[] {
  return Array.from({ length: tensor.shape[axis] }, (_, place) => sliceAt(tensor, axis, place));
}

/** Images have the points as their second axis, and filters as their first. */
const pointAxisOf = ({ shape }: View): number => (shape[0] < 0 ? 1 : 0);
const atFirstPoint = (view: View): View => sliceAt(view, pointAxisOf(view), 0);

/** Extends `view`, which lies in the first point of `whole`, over all its points, as a new axis. */
function overPoints(view: View, whole: View, axis: number): View {
  const stride: Size = whole.expr.access.strides[pointAxisOf(whole)];
  const shape = view.shape.toSpliced(axis, 0, whole.shape[pointAxisOf(whole)]);
  return withLeaves(view, shape, (access) => ({ ...access, strides: access.strides.toSpliced(axis, 0, stride) }));
}

function atEachPoint({ left, right, rank }: Operands, wholes: readonly [View, View], axis: number): Operands {
  return { left: overPoints(left, wholes[0], axis), right: overPoints(right, wholes[1], axis), rank: rank + 1 };
}

export class Winograd {
  readonly #builder: KernelBuilder;
  readonly #window: Window;
  readonly #points: PointCount;
  readonly #matrices: Matrices;
  /** The axis of an image that is cut into tiles, the results that each tile gives, and the number of tiles. */
  readonly #axis: number;
  readonly #tileWidth: number;
  readonly #tiles: number;
  readonly #area: Shape;
  readonly #resultArea: Shape;
  /** The window of the convolution at each point, whose last spatial axis runs over the tiles. */
  readonly #pointWindow: Window;

  /**
   * Undefined where a direct convolution is better. That includes sequences, in which a causal layer's rounding must
   * not depend on later steps.
   */
  static of(builder: KernelBuilder, window: Window, image: Shape, result: Shape): Winograd | undefined {
    const [taps, stride, dilation] = [window.size, window.strides, window.dilations].map(
      (list) => list.at(-1) as number,
    );
    const width = result[result.length - 2];
    // tfjs makes a sequence an image of one line.
    const isImage = image.slice(1, -2).some((length) => length > 1);
    const isPlain = window.groups === 1 && isImage && stride === 1 && dilation === 1;
    const isWide = [image, result].every((shape) => shape[0] < 0 && shape[shape.length - 1] >= MIN_CHANNELS);
    if (!isPlain || !isWide || builder.target.precision !== 'float32') return undefined;
    const left = (points: number): number =>
      points > taps ? (points * Math.ceil(width / (points - taps + 1))) / (taps * width) : Infinity;
    const points = left(8) < 0.9 * left(6) ? 8 : 6;
    return left(points) <= MAX_LEFT ? new Winograd(builder, window, points, areaOf(image), areaOf(result)) : undefined;
  }

  private constructor(builder: KernelBuilder, window: Window, points: PointCount, area: Shape, resultArea: Shape) {
    const taps = window.size[window.size.length - 1];
    this.#builder = builder;
    this.#points = points;
    this.#matrices = matricesOf(points, taps);
    this.#axis = area.length;
    this.#tileWidth = points - taps + 1;
    this.#tiles = Math.ceil(resultArea[this.#axis - 1] / this.#tileWidth);
    this.#area = area;
    this.#resultArea = resultArea;
    this.#window = { ...window, after: window.after.with(-1, window.after[this.#axis - 1] + this.#spare) };
    const [before, after] = [window.before, window.after].map((margins) => margins.with(-1, 0));
    this.#pointWindow = { ...window, size: window.size.with(-1, 1), before, after };
  }

  convolve(image: Tensor, weights: Tensor): Tensor {
    const wholes = [this.#imageAtPoints(image), this.#filterAtPoints(weights)] as const;
    const [values, filter] = wholes.map(atFirstPoint);
    const product = forwardProduct(values, filter, this.#pointWindow, this.#inTiles(this.#resultArea));
    const sums = contract(this.#builder, atEachPoint(product, wholes, 1));
    const result = this.#builder.dense(sums.shape.toSpliced(1, 1).with(this.#axis, this.#tiles * this.#tileWidth));
    this.#storeAll(this.#tilesOf(result, this.#tileWidth), this.#fromPoints('results', sums, 1));
    return narrowed(result, this.#axis, 0, this.#resultArea[this.#axis - 1]);
  }

  inputGradient(gradient: Tensor, weights: Tensor, shape: Shape): Tensor {
    const builder = this.#builder;
    const wholes = [this.#gradientAtPoints(gradient), this.#filterAtPoints(weights)] as const;
    const atPoints = this.#gatheringMargins ? this.#gathered(wholes) : this.#scattered(wholes, shape);
    // Neighbouring tiles overlap, and the other axes have lost their padding already.
    const [before, after] = [this.#window.before, this.#window.after].map((margins) =>
      margins.map((margin, axis) => (axis === this.#axis - 1 ? margin : 0)),
    );
    return unpadded(builder, shape, { before, after }, true, (whole) =>
      this.#storeAll(this.#tilesOf(whole, this.#points), this.#fromPoints('values', atPoints, 1), 'add'),
    );
  }

  filterGradient(image: Tensor, gradient: Tensor, shape: Shape): Tensor {
    const builder = this.#builder;
    const wholes = [this.#imageAtPoints(image), this.#withoutMargins(this.#gradientAtPoints(gradient))] as const;
    const [values, gradients] = wholes.map(atFirstPoint);
    const product = filterGradientProduct(values, gradients, this.#pointWindow);
    const sums = contract(builder, atEachPoint(product, wholes, 0));
    const atPoints = builder.reshape(sums, [this.#points, ...shape.toSpliced(this.#axis - 1, 1)]);
    const result = builder.dense(shape);
    this.#storeAll(slicesOf(result, this.#axis - 1), this.#fromPoints('filter', atPoints, 0));
    return result;
  }

  /** The number of padding results in the last tile. */
  get #spare(): number {
    return this.#tiles * this.#tileWidth - this.#resultArea[this.#axis - 1];
  }

  get #gatheringMargins(): Margins | undefined {
    return gatheringMargins(this.#pointWindow, this.#inTiles(this.#area), this.#inTiles(this.#resultArea));
  }

  #inTiles(area: Shape): Shape {
    return area.with(-1, this.#tiles);
  }

  /** For each of the first `count` indices within a tile, a view of that index across all tiles. */
  #tilesOf(image: View, count: number): View[] {
    const axes = viewAxesOf(image).with(this.#axis, { length: this.#tiles, along: this.#axis, step: this.#tileWidth });
    return Array.from({ length: count }, (_, place) =>
      restride(image, axes, image.shape.map(() => ZERO).with(this.#axis, sizeFrom(place))),
    );
  }

  #fromPoints(matrix: keyof Matrices, tensor: Tensor, pointAxis: number): Expr[] {
    const values = slicesOf(tensor, pointAxis).map(({ expr }) => expr);
    return fromPoints(this.#matrices[matrix], values);
  }

  /** Emits a single kernel, so that the values share their loads and partial sums. */
  #storeAll(targets: readonly View[], values: readonly Expr[], accumulate?: 'add'): void {
    const stores = targets.map(({ expr }, index) => ({ access: expr.access, value: values[index], accumulate }));
    this.#builder.add({ shape: targets[0].shape, stores });
  }

  #toPoints(matrix: keyof Matrices, places: readonly View[], target: View): View {
    const values = places.map(({ expr }) => expr);
    this.#storeAll(slicesOf(target, pointAxisOf(target)), toPoints(this.#matrices[matrix], values));
    return target;
  }

  /** The forward and the backward pass share their transforms. */
  #once(tensor: Tensor, role: keyof Matrices, transform: () => View): View {
    return this.#builder.cached(tensor, [role, this.#window, this.#area], transform);
  }

  #imageAtPoints(image: Tensor): View {
    return this.#once(image, 'values', () => {
      const places = this.#tilesOf(padded(this.#builder, image, this.#window, integer(0)), this.#points);
      return this.#toPoints('values', places, this.#builder.dense(places[0].shape.toSpliced(1, 0, this.#points)));
    });
  }

  #filterAtPoints(weights: Tensor): View {
    return this.#once(weights, 'filter', () => {
      const filter = this.#builder.stored(weights);
      const taps = slicesOf(filter, this.#axis - 1);
      const target = this.#builder.dense([this.#points, ...taps[0].shape]);
      return reshaped(this.#toPoints('filter', taps, target), target.shape.toSpliced(this.#axis, 0, 1)) as View;
    });
  }

  /** Includes the margins for gathering, if the input's gradient is computed that way. */
  #gradientAtPoints(gradient: Tensor): View {
    return this.#once(gradient, 'results', () => {
      const none = this.#area.map(() => 0);
      const tiled = padded(this.#builder, gradient, { before: none, after: none.with(-1, this.#spare) }, integer(0));
      const places = this.#tilesOf(tiled, this.#tileWidth);
      const { before, after } = this.#gatheringMargins ?? { before: none, after: none };
      const shape = places[0].shape.toSpliced(1, 0, this.#points);
      return this.#builder.withPadding(shape, [0, 0, ...before, 0], [0, 0, ...after, 0], integer(0), (interior) =>
        this.#toPoints('results', places, interior),
      );
    });
  }

  #withoutMargins(gradients: View): View {
    const { before = [] } = this.#gatheringMargins ?? {};
    const area = this.#inTiles(this.#resultArea);
    return before.reduce((view, margin, axis) => narrowed(view, 2 + axis, margin, area[axis]), gradients);
  }

  #gathered(wholes: readonly [View, View]): Tensor {
    const [gradients, filter] = wholes.map(atFirstPoint);
    const product = forwardProduct(gradients, flipped(filter), this.#pointWindow, this.#inTiles(this.#area));
    return contract(this.#builder, atEachPoint(product, wholes, 1));
  }

  #scattered(wholes: readonly [View, View], shape: Shape): Tensor {
    const [gradients, filter] = wholes.map(atFirstPoint);
    const [before, after] = [this.#pointWindow.before, this.#pointWindow.after].map((margins) => [0, ...margins]);
    const atPoints = shape.with(this.#axis, this.#tiles).toSpliced(1, 0, this.#points);
    return unpadded(this.#builder, atPoints, { before, after }, true, (whole) => {
      const filterAs = (lines: Shape): View => reshaped(filter, lines) as View;
      const product = scatteringProduct(atFirstPoint(whole), gradients, filterAs, this.#pointWindow);
      accumulateInto(this.#builder, overPoints(product.target, whole, 1), atEachPoint(product, wholes, 1));
    });
  }
}
