/** An estimator as an ONNX file: the model alone, or with the encoder before it and the predicted label after it. */
import { valueOfKey } from '../../../shards/features/columns/key-values.ts';
import { columnsByTensor, type ModelContext, meaningsOf } from '../../../shards/features/meanings.ts';
import { classesOf, type Encoding } from '../../../shards/features/pipeline/encoding.ts';
import { type Classes, cutOffFor, requireOutputsFor } from '../../../shards/features/tabular/classes.ts';
import { ColumnNodes, onnxLiteral } from '../../backends/onnx/columns.ts';
import { encodeModel, type GraphParts } from '../../backends/onnx/encode.ts';
import type { NamedValue, OnnxValue } from '../../backends/onnx/nodes.ts';
import { inferenceGraph } from '../../compiler/export.ts';
import { ROWS, sizeOf } from '../../plan/plan.ts';
import { encodingOf, modelContextOf } from '../encoding.ts';
import type { ExportOnnxOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import { applySteps } from './steps.ts';
import { cannotExpress, OnnxTable } from './table.ts';
import { tabularInputs } from './tabular.ts';

export interface OnnxFile {
  readonly bytes: Uint8Array;
  readonly inputs: readonly string[];
  readonly outputs: readonly string[];
}

const widthOf = (parts: readonly OnnxValue[]): number => parts.reduce((total, { shape }) => total + (shape[1] ?? 1), 0);

/** From one or two output units: the probability of the second class, or its log-odds with logits. */
function positiveScore(nodes: ColumnNodes, scores: OnnxValue, fromLogits: boolean): OnnxValue {
  if (-sizeOf(scores.shape) === 1) return nodes.reshape(scores, [ROWS]);
  const column = (index: number): OnnxValue => {
    const inputs = [nodes.reshape(scores, [ROWS, 2]), onnxLiteral('int64', [index])];
    const taken = nodes.write('Gather', inputs, { dtype: scores.dtype, shape: [ROWS, 1] }, { axis: 1 });
    return nodes.reshape(taken, [ROWS]);
  };
  return fromLogits ? nodes.map('Sub', column(1), column(0)) : column(1);
}

function predictedLabel(nodes: ColumnNodes, scores: OnnxValue, label: Classes, fromLogits: boolean): OnnxValue {
  const { classes, type } = label;
  const width = -sizeOf(scores.shape);
  const places: OnnxValue = { dtype: 'int64', shape: [ROWS] };
  const cutOff = cutOffFor(label, width, fromLogits);
  if (cutOff !== undefined)
    nodes.cast(nodes.map('GreaterOrEqual', positiveScore(nodes, scores, fromLogits), cutOff), places);
  else nodes.write('ArgMax', [nodes.reshape(scores, [ROWS, width])], places, { axis: 1, keepdims: 0 });
  const dtype = type === 'Utf8' ? 'string' : type === 'Bool' ? 'bool' : type.startsWith('Float') ? 'float64' : 'int64';
  // Tensors have no null, so the class at an indexer's id 0 gets a placeholder.
  const none = { string: '', bool: false, float64: Number.NaN, int64: -1 }[dtype];
  const values = classes.map((key) => (key === null ? none : valueOfKey(key, type)));
  return nodes.take(onnxLiteral(dtype, values), places);
}

function namedInputs(
  table: OnnxTable,
  { featureCols }: Encoding,
  { inputCount, listWidths }: ModelContext,
): OnnxValue[][] {
  const read = (column: string): OnnxValue => {
    const width = listWidths?.get(column);
    const value = table.column(column)(width ? { dtype: 'float32', shape: [width] } : { dtype: 'float64' });
    if (value.dtype === 'string') throw cannotExpress(`column "${column}"`, 'it reaches the model as text');
    return value;
  };
  return columnsByTensor(featureCols, inputCount).map((columns) => columns.map(read));
}

function withEncoder(
  graph: GraphParts,
  encoding: Encoding,
  modelContext: ModelContext,
  label: Classes | undefined,
  fromLogits: boolean,
): GraphParts {
  const table = new OnnxTable();
  applySteps(table, encoding.steps);
  const encoded = encoding.tabular
    ? tabularInputs(table, encoding.tabular)
    : namedInputs(table, encoding, modelContext);
  const [made, taken] = [encoded.map(widthOf), graph.inputs.map(({ value }) => -sizeOf(value.shape))];
  if (String(made) !== String(taken)) {
    throw new RangeError(
      `The encoder makes inputs of [${made.join(', ')}] values a row, but the model takes [${taken.join(', ')}]. Build the model for this encoder.`,
    );
  }
  for (const [index, { value }] of graph.inputs.entries()) {
    table.nodes.reshape(table.nodes.join(value.dtype, encoded[index]), value.shape, value);
  }

  const after = new ColumnNodes();
  const [{ value: scores }] = graph.outputs;
  const outputs: NamedValue[] =
    graph.outputs.length === 1 ? [{ name: 'prediction', value: scores }] : [...graph.outputs];
  if (label) {
    requireOutputsFor(label, -sizeOf(scores.shape));
    outputs.push({ name: 'predictedLabel', value: predictedLabel(after, scores, label, fromLogits) });
  }
  const columns = new Set(table.inputs.map(({ name }) => name));
  const unused = (name: string): string => (columns.has(name) ? unused(`${name}_`) : name);
  return {
    inputs: table.inputs,
    before: table.nodes.list,
    nodes: graph.nodes,
    after: after.list,
    outputs: outputs.map(({ name, value }) => ({ name: unused(name), value })),
  };
}

/** The feature names in input order and the class values in output order, as JSON lists. */
function metadataOf(
  encoding: Encoding,
  modelContext: ModelContext,
  label: Classes | undefined,
): Record<string, string> {
  // A raw list, which may be a whole image, is named once and not for each element.
  const features = meaningsOf(encoding, { ...modelContext, listWidths: undefined }).inputs.flatMap(({ slots }) =>
    slots.map(({ name }) => name),
  );
  const classes = label?.classes.map((key) => (key === null ? null : valueOfKey(key, label.type)));
  const lists = Object.entries({ features, classes }).filter(([, list]) => list?.length);
  const inJson = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value);
  return Object.fromEntries(lists.map(([key, list]) => [key, JSON.stringify(list, inJson)]));
}

export function onnxFileOf(settings: EstimatorSettings, { includeEncoder }: ExportOnnxOptions): OnnxFile {
  const { model, encoder, pipeline, columns, inputShapes, fromLogits, threshold } = settings;
  if (includeEncoder && !encoder && !pipeline) {
    throw new TypeError(
      'exportOnnx: "includeEncoder" needs an encoder, and this estimator has none. Leave the option out.',
    );
  }
  const bare = inferenceGraph(model, inputShapes);
  const encoding = encodingOf(settings);
  const modelContext = modelContextOf(encoding, model, columns.reading, inputShapes);
  const widths = bare.outputs.map(({ value }) => -sizeOf(value.shape));
  const label = classesOf(encoding, widths, threshold);
  const graph = includeEncoder ? withEncoder(bare, encoding, modelContext, label, fromLogits) : bare;
  const [inputs, outputs] = [graph.inputs, graph.outputs].map((list) => list.map(({ name }) => name));
  return { bytes: encodeModel({ ...graph, metadata: metadataOf(encoding, modelContext, label) }), inputs, outputs };
}
