/** Resizing is linear along each axis, so it is a product with a small matrix, and its gradient one with the transpose. */

import type * as tf from '@tensorflow/tfjs';
import { type Builder, constant } from '../builder.ts';
import { sizeOf, type Value } from '../plan.ts';
import type { Lowering, Lowerings } from './lowering.ts';

type Attrs = Omit<tf.ResizeBilinearAttrs, 'size'>;
/** For each new pixel along an axis, the old pixels that it mixes and their shares. */
type Taps = (from: number, to: number, attrs: Attrs) => [source: number, share: number][][];

function stepOf(from: number, to: number, { alignCorners }: Attrs): number {
  return alignCorners && to > 1 ? (from - 1) / (to - 1) : from / to;
}

const nearest: Taps = (from, to, attrs) =>
  Array.from({ length: to }, (_, pixel) => {
    const place = stepOf(from, to, attrs) * (attrs.halfPixelCenters ? pixel + 0.5 : pixel);
    return [[Math.min(from - 1, attrs.alignCorners ? Math.round(place) : Math.floor(place)), 1]];
  });

const bilinear: Taps = (from, to, attrs) =>
  Array.from({ length: to }, (_, pixel) => {
    const shift = attrs.halfPixelCenters ? 0.5 : 0;
    const place = Math.max(0, stepOf(from, to, attrs) * (pixel + shift) - shift);
    const low = Math.floor(place);
    return [
      [low, 1 - (place - low)],
      [Math.min(from - 1, low + 1), place - low],
    ];
  });

function mixAlong(b: Builder, x: Value, axis: number, matrix: Value): Value {
  const [before, after] = [sizeOf(x.shape.slice(0, axis)), sizeOf(x.shape.slice(axis + 1))];
  const [length] = matrix.shape;
  const mixed = b.emit('MatMul', [matrix, b.reshape(x, [before, x.shape[axis], after])], [before, length, after]);
  return b.reshape(mixed, x.shape.with(axis, length));
}

function matrixOf(taps: Taps, from: number, to: number, attrs: Attrs, transposed: boolean): Value {
  const entries = new Float32Array(from * to);
  for (const [pixel, sources] of taps(from, to, attrs).entries()) {
    for (const [source, share] of sources) entries[transposed ? source * to + pixel : pixel * from + source] += share;
  }
  return constant(entries, transposed ? [from, to] : [to, from]);
}

function gradient(taps: Taps): Lowering {
  return (b, { images, dy }, attrs: Attrs) =>
    [1, 2].reduce(
      (x, axis) => mixAlong(b, x, axis, matrixOf(taps, images.shape[axis], dy.shape[axis], attrs, true)),
      dy,
    );
}

export const resizing: Lowerings = {
  ResizeNearestNeighbor: (b, { images }, attrs: tf.ResizeNearestNeighborAttrs) =>
    attrs.size.reduce((x, length, i) => {
      const sources = nearest(images.shape[i + 1], length, attrs).map(([[source]]) => source);
      return b.gather(x, constant(sources, [length], 'int32'), i + 1);
    }, images),
  ResizeBilinear: (b, { images }, attrs: tf.ResizeBilinearAttrs) =>
    attrs.size.reduce(
      (x, length, i) => mixAlong(b, x, i + 1, matrixOf(bilinear, images.shape[i + 1], length, attrs, false)),
      b.cast(images, 'float32'),
    ),
  ResizeNearestNeighborGrad: gradient(nearest),
  ResizeBilinearGrad: gradient(bilinear),
};
