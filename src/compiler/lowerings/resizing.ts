import type * as tf from '@tensorflow/tfjs';
import { bilinear, nearest, resizingMatrix } from '../../model/interpolation.ts';
import { type Builder, constant } from '../../plan/builder.ts';
import { sizeOf, type Value } from '../../plan/plan.ts';
import { type Lowerings, NotCompilable } from './lowering.ts';

/** `sources` lists the pixels to take along the height, and then along the width. */
function pickPixels(b: Builder, images: Value, sources: number[][]): Value {
  return sources.reduce((x, pixels, i) => b.gather(x, constant(pixels, [pixels.length], 'int32'), i + 1), images);
}

function interpolate(b: Builder, x: Value, axis: number, length: number, attrs: tf.ResizeBilinearAttrs): Value {
  const matrix = constant(resizingMatrix(bilinear, x.shape[axis], length, attrs), [length, x.shape[axis]]);
  const [before, after] = [sizeOf(x.shape.slice(0, axis)), sizeOf(x.shape.slice(axis + 1))];
  const mixed = b.emit('MatMul', [matrix, b.reshape(x, [before, x.shape[axis], after])], [before, length, after], {});
  return b.reshape(mixed, x.shape.with(axis, length));
}

export const resizing: Lowerings = {
  ResizeNearestNeighbor: (b, { images }, attrs: tf.ResizeNearestNeighborAttrs) => {
    const taps = attrs.size.map((length, i) => nearest(images.shape[i + 1], length, attrs));
    const sources = taps.map((axis) => axis.map(([[source]]) => source));
    return pickPixels(b, images, sources);
  },
  ResizeBilinear: (b, { images }, attrs: tf.ResizeBilinearAttrs) =>
    attrs.size.reduce((x, length, i) => interpolate(b, x, i + 1, length, attrs), b.cast(images, 'float32')),

  /** Supports only what `centerCrop` needs: nearest-neighbour sampling of one fixed box within every image. */
  CropAndResize: (b, { image, boxes, boxInd }, { cropSize, method }: tf.CropAndResizeAttrs) => {
    const corners = [...(boxes.data ?? [])];
    const sources = cropSize.map((length, i) => {
      const [from, to] = [corners[i], corners[i + 2]].map((corner) => corner * (image.shape[i + 1] - 1));
      return Array.from({ length }, (_, pixel) => from + (to - from) * (length > 1 ? pixel / (length - 1) : 0.5));
    });
    const isOneBox =
      corners.length > 0 && corners.every((corner, i) => corner === corners[i % 4] && corner >= 0 && corner <= 1);
    const isEachImage = boxInd.data?.length === image.shape[0] && [...boxInd.data].every((index, i) => index === i);
    if (method !== 'nearest' || !isOneBox || !isEachImage) {
      throw new NotCompilable('uses cropAndResize other than for the nearest pixels of one fixed box');
    }
    const pixels = sources.map((coordinates) => coordinates.map(Math.round));
    return pickPixels(b, b.cast(image, 'float32'), pixels);
  },
};
