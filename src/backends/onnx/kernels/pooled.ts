/**
 * The gradients of a convolution whose output is max-pooled. Each is a sum of patches, weighted by the pooled gradient.
 * The terms that are not zero are listed, then added up.
 */

import { elementCount } from '../../../plan/shapes.ts';
import { type KernelCall, paddedRun } from '../graph.ts';
import {
  filterListRoutine,
  maximaRoutine,
  type Patch,
  patchListRoutine,
  type Terms,
  weightedSumRoutine,
} from './routines.ts';

export interface KernelPlace {
  readonly memory: WebAssembly.Memory;
  /** Byte addresses: of the call's inputs, then its output, then its scratch space. */
  readonly addresses: readonly number[];
}

export interface Kernel {
  scratchBytes(call: KernelCall): number;
  open(call: KernelCall, place: KernelPlace): (rows: number) => void;
}

const TERM_BYTES = 8;
/** Rows are taken together, for longer lists, as far as their images stay in the first-level cache. */
const GROUP_BYTES = 2 ** 15;

/** What both gradients know of the shapes, in bytes. */
interface Geometry {
  readonly imageBytes: number;
  readonly lineBytes: number;
  readonly runBytes: number;
  readonly filterBytes: number;
  readonly patch: Pick<Patch, 'lines' | 'vectors'>;
  /** For each pixel of the convolution's output, where its patch begins in an image. */
  readonly patchAt: Int32Array;
  readonly terms: Pick<Terms, 'block' | 'windows'>;
  /** Where a filter's first window lies in the pooled gradient. */
  firstWindow(row: number, filter: number): number;
}

function geometryOf({ attributes, inputs }: KernelCall, [, height, width, channels]: readonly number[]): Geometry {
  const { block, size, strides, area } = attributes;
  const filled = inputs[1].shape[1];
  const windows = elementCount(inputs[1].shape.slice(2));
  const lineBytes = 4 * width * channels;
  const runBytes = 4 * paddedRun(size[1] * channels);
  return {
    imageBytes: height * lineBytes,
    lineBytes,
    runBytes,
    filterBytes: size[0] * runBytes,
    patch: { lines: size[0], vectors: runBytes / 16 },
    patchAt: Int32Array.from(
      { length: elementCount(area) },
      (_, pixel) =>
        Math.floor(pixel / area[1]) * strides[0] * lineBytes + (pixel % area[1]) * strides[1] * 4 * channels,
    ),
    terms: { block, windows },
    firstWindow: (row, filter) => 4 * ((row * filled + filter - (filter % block)) * windows + (filter % block)),
  };
}

const tableBytes = ({ attributes: { area } }: KernelCall): number => 4 * elementCount(area);

const rowsTogether = ({ inputs: [image] }: KernelCall): number =>
  Math.ceil(GROUP_BYTES / (4 * elementCount(image.shape.slice(1))));

const findMaxima: Kernel = {
  scratchBytes: () => 0,
  open({ attributes: { block, size }, inputs: [{ shape }], output }, { memory, addresses: [image, places] }) {
    const run = maximaRoutine(memory, { block, size, area: shape.slice(2), windows: output.shape.slice(2) });
    return (rows) => run((-shape[0] * rows * shape[1]) / block, image, places);
  },
};

const filterGradient: Kernel = {
  scratchBytes: (call) =>
    tableBytes(call) + TERM_BYTES * rowsTogether(call) * elementCount(call.inputs[1].shape.slice(2)),
  open(call, { memory, addresses: [image, gradient, places, result, table] }) {
    const { shape } = call.inputs[0];
    const { imageBytes, lineBytes, runBytes, filterBytes, patch, patchAt, terms, firstWindow } = geometryOf(
      call,
      shape,
    );
    const listPatches = patchListRoutine(memory, { ...terms, gradient, places, table });
    const addUp = weightedSumRoutine(memory, { ...patch, sourceStride: lineBytes, targetStride: runBytes });
    const [filters] = call.output.shape;
    const together = rowsTogether(call);
    const list = table + patchAt.byteLength;
    const bytes = new Uint8Array(memory.buffer);
    new Int32Array(memory.buffer, table).set(patchAt);
    return (rows) => {
      const images = -shape[0] * rows;
      bytes.fill(0, result, result + filters * filterBytes);
      for (let from = 0; from < images; from += together) {
        const to = Math.min(images, from + together);
        for (let filter = 0; filter < filters; filter++) {
          let end = list;
          for (let row = from; row < to; row++)
            end = listPatches(firstWindow(row, filter), image + row * imageBytes, end);
          if (end > list) addUp(result + filter * filterBytes, list, end);
        }
      }
    };
  },
};

const inputGradient: Kernel = {
  scratchBytes: (call) => tableBytes(call) + TERM_BYTES * elementCount(call.attributes.area) * call.inputs[0].shape[0],
  open(call, { memory, addresses: [runs, gradient, places, result, table] }) {
    const { shape } = call.output;
    const { imageBytes, lineBytes, runBytes, filterBytes, patch, patchAt, terms, firstWindow } = geometryOf(
      call,
      shape,
    );
    const listFilter = filterListRoutine(memory, { ...terms, gradient, places, table });
    const addUp = weightedSumRoutine(memory, { ...patch, sourceStride: runBytes, targetStride: lineBytes });
    const [filters] = call.inputs[0].shape;
    const starts = patchAt.map((_, pixel) => table + patchAt.byteLength + pixel * filters * TERM_BYTES);
    const ends = new Int32Array(memory.buffer, table, starts.length);
    const bytes = new Uint8Array(memory.buffer);
    return (rows) => {
      for (let row = 0; row < -shape[0] * rows; row++) {
        const image = result + row * imageBytes;
        bytes.fill(0, image, image + imageBytes);
        ends.set(starts);
        for (let filter = 0; filter < filters; filter++)
          listFilter(firstWindow(row, filter), runs + filter * filterBytes);
        for (let pixel = 0; pixel < ends.length; pixel++) {
          if (ends[pixel] > starts[pixel]) addUp(image + patchAt[pixel], starts[pixel], ends[pixel]);
        }
      }
    };
  },
};

export const POOLED_KERNELS: Readonly<Record<KernelCall['op'], Kernel>> = { findMaxima, filterGradient, inputGradient };
