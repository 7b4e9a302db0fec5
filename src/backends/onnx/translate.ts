/** Translates the nodes of a specialised plan to ONNX's own. */

import { placeAfter, scalar } from '../../plan/builder.ts';
import { type AxisOffset, ELEMENTWISE, REDUCTIONS, SPATIAL } from '../../plan/operators.ts';
import {
  type AnyNode,
  type BackendAttributes,
  type BackendNode,
  isBackendNode,
  isOneOf,
  type Node,
  type NodeOf,
  ROWS,
  sizeOf,
} from '../../plan/plan.ts';
import { NCHWC_PREFIX } from './layout/channel-packs.ts';
import { ints, lengths, type OnnxNode, OnnxNodes, type OnnxValue, places } from './nodes.ts';

const FLOAT_MAX = 3.4028234663852886e38;

const NAMED_ALIKE = [...ELEMENTWISE, 'MatMul'] as const;

function shifted({ fixed, perRow }: AxisOffset, times: number, length: number): AxisOffset {
  const shift = placeAfter(length);
  return { fixed: fixed + times * shift.fixed, perRow: perRow + times * shift.perRow };
}

/** The starts, ends, axes and steps for those axes that are not taken whole, if there are any. */
function sliceBounds({ inputs: [x], outputs: [{ shape }], attributes }: NodeOf<'Slice'>): OnnxValue[] | undefined {
  const { starts, steps } = attributes;
  const axes = [...shape.keys()].filter((axis) => shape[axis] !== x.shape[axis] || steps[axis] !== 1);
  if (axes.length === 0) return undefined;
  const ends = axes.map((axis) => {
    const end = shifted(starts[axis], steps[axis], shape[axis]);
    // A backward slice may end before the first element, which only a negative index can express.
    return steps[axis] < 0 ? shifted(end, -1, x.shape[axis]) : end;
  });
  return [places(axes.map((axis) => starts[axis])), places(ends), ints(axes), ints(axes.map((axis) => steps[axis]))];
}

function writeOperator(onnx: OnnxNodes, node: Node): unknown {
  const { inputs, outputs } = node;
  const [[x], [output]] = [inputs, outputs];
  const { shape } = output;
  const alike = (moreInputs: OnnxValue[], attributes?: BackendAttributes): unknown =>
    onnx.list.push({ op: node.op, inputs: [...inputs, ...moreInputs], outputs, attributes });

  // This is 1 for every positive normal number and 0 for the rest, in one pass, where comparing and casting take two.
  if (node.op === 'Step') return onnx.write('HardSigmoid', inputs, output, { alpha: FLOAT_MAX, beta: 0 });
  if (isOneOf(node, NAMED_ALIKE)) return alike([]);
  if (isOneOf(node, REDUCTIONS))
    return alike([ints(node.attributes.axes)], { keepdims: Number(node.attributes.keepDims) });
  if (isOneOf(node, [...SPATIAL, 'SegmentSum', 'SumAcross', 'Scan']))
    throw new Error(`ONNX has no ${node.op}. Specialise the plan first.`);
  switch (node.op) {
    case 'LeakyRelu':
    case 'Transpose':
    case 'Concat':
    case 'Softmax':
    case 'Einsum':
      return alike([], node.attributes);
    case 'Cast':
      return onnx.cast(x, output);
    case 'Clip':
      return alike([scalar(node.attributes.min), scalar(node.attributes.max)]);
    case 'Range':
      return onnx.cast(onnx.range(shape[0], 1), output);
    case 'RowCount':
      return onnx.cast(onnx.reshape(lengths([ROWS]), []), output);
    case 'Reshape':
      return onnx.reshape(x, shape, output);
    case 'Expand':
      return alike([lengths(shape)]);
    case 'Tile':
      return alike([lengths(shape.map((length, axis) => (x.shape[axis] === 0 ? 1 : length / x.shape[axis])))]);
    case 'Split':
      return alike([lengths(outputs.map((part) => part.shape[node.attributes.axis]))], node.attributes);
    case 'Slice': {
      const bounds = sliceBounds(node);
      return bounds ? alike(bounds) : onnx.write('Identity', inputs, output);
    }
    case 'Pad': {
      const { before, after, fill } = node.attributes;
      return alike([ints([...before, ...after]), scalar(fill, x.dtype)]);
    }
    case 'Gather': {
      const { axis, batchDims } = node.attributes;
      if (batchDims === 0) return alike([], { axis });
      const coordinates = onnx.toInt64(onnx.reshape(inputs[1], [...inputs[1].shape, 1]));
      return onnx.write('GatherND', [x, coordinates], output, { batch_dims: batchDims });
    }
    case 'ArgMax':
    case 'ArgMin':
      return onnx.cast(
        onnx.write(node.op, inputs, { dtype: 'int64', shape }, { ...node.attributes, keepdims: 0 }),
        output,
      );
    case 'CumSum': {
      const { axis, exclusive, reverse } = node.attributes;
      return alike([ints([axis], [])], { exclusive: Number(exclusive), reverse: Number(reverse) });
    }
    case 'Gemm':
      return alike([], { transA: Number(node.attributes.transposeA), transB: Number(node.attributes.transposeB) });
    default:
      return node satisfies never;
  }
}

/** Layout nodes that ONNX can only express with int64 values. Plans have no int64, so those values stay internal. */
const WITH_INT64: Readonly<Record<string, (onnx: OnnxNodes, node: BackendNode) => OnnxValue>> = {
  /** Takes the margins as an int32 input. */
  'int64.Pad': (onnx, { inputs: [x, margins], outputs: [output] }) =>
    onnx.write('Pad', [x, onnx.toInt64(margins)], output),

  /** Takes the gradient, and for each window the index of its maximum within its plane, as [planes, windows]. */
  'int64.MaxUnpool': (onnx, { inputs: [gradient, within], outputs: [output], attributes }) => {
    const [planes] = within.shape;
    const starts = onnx.reshape(onnx.range(planes, sizeOf(output.shape) / planes), [planes, 1]);
    const targets = onnx.write('Add', [onnx.toInt64(within), starts], { dtype: 'int64', shape: within.shape });
    return onnx.write('MaxUnpool', [gradient, onnx.reshape(targets, gradient.shape)], output, attributes);
  },

  /** Takes the gradient and the image, with channels first, and the attributes of `MaxPool`. Its output is flat. */
  'int64.MaxPoolGradient': (onnx, { inputs: [gradient, image], outputs: [output], attributes }) => {
    const { shape } = gradient;
    const found: OnnxValue = { dtype: 'int64', shape };
    onnx.list.push({ op: 'MaxPool', inputs: [image], outputs: [{ dtype: 'float32', shape }, found], attributes });
    // A window of only NaN has no maximum, and reports a negative index.
    const targets = onnx.write('Max', [found, ints([0], [])], { dtype: 'int64', shape });
    const updates = [targets, gradient].map((value) => onnx.reshape(value, [sizeOf(shape)]));
    const zeros = onnx.write('Expand', [scalar(0), lengths(output.shape)], { dtype: 'float32', shape: output.shape });
    return onnx.write('ScatterElements', [zeros, ...updates], output, { reduction: 'add' });
  },
};

/** `onnx.Conv` is ONNX's standard `Conv`, and `nchwc.Conv` is the one in ONNX Runtime's NCHWc domain. */
function writeBackendNode(onnx: OnnxNodes, node: BackendNode): unknown {
  if (node.op in WITH_INT64) return WITH_INT64[node.op](onnx, node);
  const domain = node.op.startsWith(NCHWC_PREFIX) ? 'com.microsoft.nchwc' : undefined;
  return onnx.list.push({ ...node, op: node.op.slice(node.op.indexOf('.') + 1), domain });
}

export function translate(node: AnyNode): OnnxNode[] {
  const onnx = new OnnxNodes();
  if (isBackendNode(node)) writeBackendNode(onnx, node);
  else writeOperator(onnx, node);
  return onnx.list;
}
