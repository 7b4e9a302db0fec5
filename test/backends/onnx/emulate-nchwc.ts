/** Expresses ONNX Runtime's NCHWc operators in standard ones, so that any processor can test any channel pack size. */

import { NCHWC_PREFIX } from '../../../src/backends/onnx/layout/channel-packs.ts';
import { withMargins } from '../../../src/backends/onnx/layout/margins.ts';
import { constant } from '../../../src/plan/builder.ts';
import { channelsFirst, channelsLast } from '../../../src/plan/images.ts';
import { rewrite } from '../../../src/plan/rewrite.ts';

export function emulateNchwc(plan, pack: number) {
  return rewrite(plan, () => ({ op: name, inputs, outputs: [{ shape }], attributes }, graph) => {
    if (!name.startsWith(NCHWC_PREFIX)) return undefined;
    const op = name.slice(NCHWC_PREFIX.length);
    const permuted = (value, view, perm) =>
      graph.reshape(graph.transpose(graph.reshape(value, view), perm), value.shape);
    const toPlanes = (converted) => {
      const [rows, channels, height, width] = converted.shape;
      return permuted(converted, [rows, channels / pack, height * width, pack], [0, 1, 3, 2]);
    };
    const toPacks = (planes) => {
      const [rows, channels, height, width] = planes.shape;
      return permuted(planes, [rows, channels / pack, pack, height * width], [0, 1, 3, 2]);
    };
    const withChannels = (planes) =>
      withMargins(graph, planes, [0, 0, 0], [(attributes.channels ?? shape[1]) - planes.shape[1], 0, 0]);
    const [x, filter, bias, addend] = inputs;

    if (op === 'ReorderInput') return toPacks(withChannels(attributes.channels_last ? channelsFirst(graph, x) : x));
    if (op === 'ReorderOutput')
      return attributes.channels_last ? channelsLast(graph, withChannels(toPlanes(x))) : withChannels(toPlanes(x));
    if (op === 'Upsample')
      return toPacks(
        graph.emit('onnx.Resize', [toPlanes(x), constant([], [0]), constant(attributes.scales, [4])], shape, {}),
      );
    if (op !== 'Conv') return toPacks(graph.emit(`onnx.${op}`, [toPlanes(x)], shape, attributes));

    const [outputs, channels, height, width] = filter.shape;
    const lanes = channels > 0 && channels < pack ? 1 : pack;
    const weights = permuted(filter, [outputs / pack, channels / lanes, height * width, lanes, pack], [0, 4, 1, 3, 2]);
    const { activation, ...window } = attributes;
    const image = lanes === 1 && !(window.group > 1) ? x : toPlanes(x);
    const sum = toPacks(graph.emit('onnx.Conv', [image, weights, ...(bias ? [bias] : [])], shape, window));
    const total = addend ? graph.map('Add', sum, addend) : sum;
    return activation ? graph.map(activation, total) : total;
  });
}
