import { constant, placeAfter, scalar } from '../../../plan/builder.ts';
import { channelsFirst, channelsOf } from '../../../plan/images.ts';
import type { Window } from '../../../plan/operators.ts';
import { type Shape, sizeOf, type Value } from '../../../plan/plan.ts';
import type { ChannelPacks } from './channel-packs.ts';
import type { Images, SpatialNode } from './layout.ts';
import { positive, withMargins } from './margins.ts';
import { convolutionAttributes } from './planar.ts';

/**
 * A shape cannot express "the rows, rounded up", so this factor stands for "slightly more than the rows". That is
 * enough: a reshape infers its one varying length, and ONNX Runtime only needs to know which lengths are equal.
 */
const ROUNDED_UP = 1 + 2 ** -20;

/** If padded channels and margins multiply an input gradient's work by more than this, planar is faster. */
const MAX_WASTE = 1.75;

const ints = (values: readonly number[]): Value => constant(values, [values.length], 'int32');

/** The NCHWc kernels support plain filters, and depthwise ones with a multiplier of 1. */
function isSupported({ groups }: Window, filter: Value): boolean {
  return groups === 1 || groups === channelsOf(filter);
}

/** Convolves an NCHWc image. Margins that the operator's own padding cannot express are applied first. */
function convolveConverted(packs: ChannelPacks, converted: Value, filter: Value, window: Window, shape: Shape): Value {
  const spans = window.size.map((size, axis) => (size - 1) * window.dilations[axis] + 1);
  const [before, after] = [window.before, window.after].map((pads) =>
    positive(pads).map((pad, axis) => (pad < spans[axis] ? pad : 0)),
  );
  const image = packs.withMargins(
    converted,
    before.map((pad, axis) => window.before[axis] - pad),
    after.map(
      (pad, axis) =>
        (window.after[axis] > -window.strides[axis] ? Math.max(window.after[axis], 0) : window.after[axis]) - pad,
    ),
  );
  const depthwise = window.groups > 1;
  const attributes = convolutionAttributes({ ...window, before, after, groups: depthwise ? shape[1] : 1 });
  return packs.emit('Conv', [image, packs.filter(filter, depthwise ? 1 : packs.size)], shape, attributes);
}

export function convolve(packs: ChannelPacks, images: Images, node: SpatialNode): Value | undefined {
  const [image, filter] = node.inputs;
  const window = node.attributes;
  if (!isSupported(window, filter)) return undefined;
  const shape = packs.shapeOf(node.outputs[0]);
  if (window.groups > 1 || channelsOf(image) >= packs.size || images.isConverted(image)) {
    return convolveConverted(packs, images.convert(image), filter, window, shape);
  }
  // A special kernel takes a planar image with fewer channels than a pack, as a network's input usually is.
  const inputs = [channelsFirst(packs.graph, image), packs.filter(filter, 1)];
  return packs.emit('Conv', inputs, shape, convolutionAttributes(window));
}

/** Along one axis, every `stride`-th input from `first` on gets its gradient from these taps of the filter. */
function phaseOf(window: Window, axis: number, first: number): { taps: number[]; before: number } {
  const offset = (tap: number): number =>
    (first + window.before[axis] - tap * window.dilations[axis]) / window.strides[axis];
  const taps = [...Array(window.size[axis]).keys()].filter((tap) => Number.isInteger(offset(tap))).reverse();
  return { taps, before: 0 - offset(taps[0]) };
}

/** One convolution with the mirrored filter for each phase of the strides, with the results interleaved. */
export function inputGradient(packs: ChannelPacks, images: Images, node: SpatialNode): Value | undefined {
  const { graph } = packs;
  const [gradient, filter] = node.inputs;
  const window = node.attributes;
  const { strides, dilations } = window;
  if (!isSupported(window, filter) || (sizeOf(strides) > 1 && sizeOf(dilations) > 1)) return undefined;
  const [rows, channels, ...area] = packs.shapeOf(node.outputs[0]);
  const work = (channels * packs.roundUp(channelsOf(gradient)) * area[1]) / strides[1];
  if (window.groups === 1 && work > MAX_WASTE * sizeOf(filter.shape.slice(2)) * gradient.shape[2]) return undefined;
  const [height, width] = area.map((length, axis) => Math.ceil(length / strides[axis]));
  const converted = images.convert(gradient);
  const byTap = graph.reshape(filter, [sizeOf(window.size), ...filter.shape.slice(2)]);
  const swapped = window.groups > 1 ? byTap : graph.transpose(byTap, [0, 2, 1]);

  const phase = (y: number, x: number): Value => {
    const phases = [phaseOf(window, 0, y), phaseOf(window, 1, x)];
    const size = phases.map(({ taps }) => taps.length);
    const shape = [rows, channels, height, width];
    const before = phases.map((along) => along.before);
    const after = [height, width].map(
      (length, axis) => length + (size[axis] - 1) * dilations[axis] - before[axis] - converted.shape[axis + 2],
    );
    const misses = [0, 1].some(
      (axis) => Math.min(before[axis], 0) + Math.min(after[axis], 0) <= -converted.shape[axis + 2],
    );
    if (sizeOf(size) === 0 || misses) return graph.expand(scalar(0), shape);
    const taps = phases[0].taps.flatMap((row) => phases[1].taps.map((column) => row * window.size[1] + column));
    const mirrored = graph.gather(swapped, constant(taps, size, 'int32'), 0);
    return convolveConverted(packs, converted, mirrored, { ...window, size, strides: [1, 1], before, after }, shape);
  };
  const interleave = (count: number, run: number, part: (index: number) => Value): Value => {
    const parts = Array.from({ length: count }, (_, index) => part(index));
    return graph.concat(
      parts.map((value) => graph.reshape(value, [sizeOf(value.shape) / run, run])),
      1,
    );
  };
  const whole = interleave(strides[0], width * strides[1] * packs.size, (y) =>
    interleave(strides[1], packs.size, (x) => phase(y, x)),
  );
  const covered = [height * strides[0], width * strides[1]];
  const excess = area.map((length, axis) => length - covered[axis]);
  return packs.withMargins(graph.reshape(whole, [rows, channels, ...covered]), [0, 0], excess);
}

/**
 * A convolution that sums over the rows: they become the channels, and the output gradient becomes the filter. The last
 * pack is filled with extra rows, which are zeros in the image and copies in the gradient.
 */
export function filterGradient(packs: ChannelPacks, images: Images, node: SpatialNode): Value | undefined {
  const { graph, size: pack } = packs;
  const [image, gradient] = node.inputs;
  const { size, strides, dilations, before, after, groups } = node.attributes;
  if (groups > 1) return undefined;
  const [rows, , , channels] = image.shape;
  const [, outputs, height, width] = packs.shapeOf(gradient);
  const wholeRows = rows < 0 ? rows * ROUNDED_UP : packs.roundUp(rows);
  const rowCount = graph.indexOf(placeAfter(rows));
  const extraRows = graph.map('Mod', graph.map('Neg', rowCount), pack);

  const planes = images.isConverted(image)
    ? packs.toChannelsFirst(images.convert(image), channels)
    : channelsFirst(graph, image);
  const cropped = withMargins(
    graph,
    graph.transpose(planes, [1, 0, 2, 3]),
    [0, 0],
    after.map((pad) => Math.min(pad, 0)),
  );
  const area = before.map((pad, axis) => pad + image.shape[axis + 1] + after[axis]);
  const pads = graph.concat([ints([0, 0, ...before, 0]), graph.reshape(extraRows, [1]), ints(positive(after))], 0);
  const padded = graph.emit('int64.Pad', [cropped, pads], [channels, wholeRows, ...area], {});
  const input = packs.emit('ReorderInput', [padded], padded.shape);

  const outputPacks = outputs / pack;
  const limit = graph.map('Add', rowCount, extraRows);
  const everyRow = graph.emit('onnx.Range', [scalar(0, 'int32'), limit, scalar(1, 'int32')], [wholeRows], {});
  const firstPlanes = graph.map('Mul', graph.map('Mod', everyRow, rowCount), outputPacks);
  const order = graph.map('Add', firstPlanes, constant([...Array(outputPacks).keys()], [outputPacks, 1], 'int32'));
  const plane = height * width * pack;
  const byOutput = graph.gather(graph.reshape(images.convert(gradient), [rows * outputPacks, plane]), order, 0);
  const interleaved = packs.fromChannelsLast(
    graph.reshape(byOutput, [(outputPacks * wholeRows) / pack, 1, pack, plane]),
  );
  const filter = graph.reshape(interleaved, [outputs, wholeRows, height, width]);

  const result = packs.emit('Conv', [input, filter], [channels, outputs, ...size], {
    strides: dilations,
    dilations: strides,
  });
  return graph.transpose(packs.toChannelsLast(result, channelsOf(gradient)), [1, 2, 0, 3]);
}
