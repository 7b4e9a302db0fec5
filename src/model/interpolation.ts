/** Resizing an image is linear along each axis, so it is one product with a small matrix per axis. */

export interface Alignment {
  readonly alignCorners: boolean;
  readonly halfPixelCenters: boolean;
}

/** For each output pixel along an axis, the input pixels that it mixes and their weights. */
export type Taps = (from: number, to: number, alignment: Alignment) => [source: number, weight: number][][];

function stepOf(from: number, to: number, { alignCorners }: Alignment): number {
  return alignCorners && to > 1 ? (from - 1) / (to - 1) : from / to;
}

export const nearest: Taps = (from, to, alignment) =>
  Array.from({ length: to }, (_, pixel) => {
    const position = stepOf(from, to, alignment) * (alignment.halfPixelCenters ? pixel + 0.5 : pixel);
    return [[Math.min(from - 1, alignment.alignCorners ? Math.round(position) : Math.floor(position)), 1]];
  });

export const bilinear: Taps = (from, to, alignment) =>
  Array.from({ length: to }, (_, pixel) => {
    const shift = alignment.halfPixelCenters ? 0.5 : 0;
    const position = Math.max(0, stepOf(from, to, alignment) * (pixel + shift) - shift);
    const low = Math.floor(position);
    return [
      [low, 1 - (position - low)],
      [Math.min(from - 1, low + 1), position - low],
    ];
  });

/** A matrix of `to` rows and `from` columns. */
export function resizingMatrix(taps: Taps, from: number, to: number, alignment: Alignment): Float32Array {
  const entries = new Float32Array(to * from);
  for (const [pixel, sources] of taps(from, to, alignment).entries()) {
    for (const [source, weight] of sources) entries[pixel * from + source] += weight;
  }
  return entries;
}
