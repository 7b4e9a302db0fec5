/** Spells out ONNX Runtime's blocked operators in standard ones, so that any processor can test any block size. */

import { BLOCKED_PREFIX } from '../../../src/backends/onnx/layout/channel-packs.ts';
import { withMargins } from '../../../src/backends/onnx/layout/margins.ts';
import { constant } from '../../../src/plan/builder.ts';
import { channelsFirst, channelsLast } from '../../../src/plan/images.ts';
import { rewrite } from '../../../src/plan/rewrite.ts';

export function emulateBlocks(plan, block: number) {
  return rewrite(plan, () => ({ op: name, inputs, outputs: [{ shape }], attributes }, graph) => {
    if (!name.startsWith(BLOCKED_PREFIX)) return undefined;
    const op = name.slice(BLOCKED_PREFIX.length);
    const permuted = (value, view, perm) =>
      graph.reshape(graph.transpose(graph.reshape(value, view), perm), value.shape);
    const toPlanes = (held) => {
      const [rows, channels, height, width] = held.shape;
      return permuted(held, [rows, channels / block, height * width, block], [0, 1, 3, 2]);
    };
    const toBlocks = (planes) => {
      const [rows, channels, height, width] = planes.shape;
      return permuted(planes, [rows, channels / block, block, height * width], [0, 1, 3, 2]);
    };
    const withChannels = (planes) =>
      withMargins(graph, planes, [0, 0, 0], [(attributes.channels ?? shape[1]) - planes.shape[1], 0, 0]);
    const [x, filter, bias, addend] = inputs;

    if (op === 'ReorderInput') return toBlocks(withChannels(attributes.channels_last ? channelsFirst(graph, x) : x));
    if (op === 'ReorderOutput')
      return attributes.channels_last ? channelsLast(graph, withChannels(toPlanes(x))) : withChannels(toPlanes(x));
    if (op === 'Upsample')
      return toBlocks(
        graph.emit('onnx.Resize', [toPlanes(x), constant([], [0]), constant(attributes.scales, [4])], shape, {}),
      );
    if (op !== 'Conv') return toBlocks(graph.emit(`onnx.${op}`, [toPlanes(x)], shape, attributes));

    const [outputs, channels, height, width] = filter.shape;
    const lanes = channels > 0 && channels < block ? 1 : block;
    const weights = permuted(
      filter,
      [outputs / block, channels / lanes, height * width, lanes, block],
      [0, 4, 1, 3, 2],
    );
    const { activation, ...window } = attributes;
    const image = lanes === 1 && !(window.group > 1) ? x : toPlanes(x);
    const sum = toBlocks(graph.emit('onnx.Conv', [image, weights, ...(bias ? [bias] : [])], shape, window));
    const total = addend ? graph.map('Add', sum, addend) : sum;
    return activation ? graph.map(activation, total) : total;
  });
}
