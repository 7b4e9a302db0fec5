/** Writes the nodes of a specialised plan as an ONNX model. */

import type { AxisOffset } from '../../plan/operators.ts';
import type { AnyNode } from '../../plan/plan.ts';
import { ML_DOMAIN } from './columns.ts';
import { ints, type NamedValue, ONNX_TYPES, type OnnxNode, type OnnxValue } from './nodes.ts';
import { ModelProto } from './schema.ts';
import { translate } from './translate.ts';

const IR_VERSION = 8;
const OPSET = 18;
/** Every other domain has version 1. */
const DOMAIN_VERSIONS: Readonly<Record<string, number>> = { [ML_DOMAIN]: 2 };

export interface GraphParts {
  readonly inputs: readonly NamedValue[];
  /** ONNX nodes that compute the plan's inputs from the graph's inputs. */
  readonly before?: readonly OnnxNode[];
  readonly nodes: readonly AnyNode[];
  /** ONNX nodes that compute further outputs from the plan's results. */
  readonly after?: readonly OnnxNode[];
  readonly outputs: readonly NamedValue[];
  /** The name of an extra last input: the row count, as an int64 vector. Default: the length of the first input. */
  readonly rows?: string;
  readonly metadata?: Readonly<Record<string, string>>;
}

/** All other numeric attributes are integers. */
const FLOAT_ATTRIBUTES = new Set(['alpha', 'beta']);

/** `type` is the code of `AttributeProto.AttributeType`. */
function attributeOf(name: string, value: NonNullable<OnnxNode['attributes']>[string]): object {
  if (FLOAT_ATTRIBUTES.has(name)) return { name, type: 1, f: value };
  if (typeof value === 'number') return { name, type: 2, i: value };
  if (typeof value === 'string') return { name, type: 3, s: value };
  return typeof value[0] === 'string' ? { name, type: 8, strings: value } : { name, type: 7, ints: value };
}

function infoOf(name: string, { dtype, shape }: OnnxValue): object {
  const dim = shape.map((length) =>
    length >= 0 ? { dimValue: length } : { dimParam: length === -1 ? 'rows' : `rows_times_${-length}` },
  );
  return { name, type: { tensorType: { elemType: ONNX_TYPES[dtype], shape: { dim } } } };
}

const SHARED_LITERAL_LENGTH = 16;

class GraphWriter {
  readonly node: object[] = [];
  readonly initializer: object[] = [];
  readonly valueInfo: object[] = [];
  readonly names = new Map<OnnxValue, string>();
  readonly #literalNames = new Map<string, string>();
  readonly domains = new Set<string>();
  readonly rows: OnnxValue = { dtype: 'int64', shape: [1] };
  readonly #reserved: ReadonlySet<string>;
  #nameCount = 0;

  /** `reserved` are the input and output names, which come from columns and so may clash with generated ones. */
  constructor(reserved: readonly string[]) {
    this.#reserved = new Set(reserved);
  }

  write({ op, domain, inputs, outputs, attributes = {} }: OnnxNode, origin?: string): void {
    if (domain) this.domains.add(domain);
    const input = inputs.map((value) => this.nameOf(value));
    const output = outputs.map((value) => this.names.get(value) ?? this.#declare(value));
    const attribute = Object.entries(attributes).map(([name, value]) => attributeOf(name, value));
    this.node.push({ name: `${origin ?? ''}/${op}_${this.node.length}`, opType: op, domain, input, output, attribute });
  }

  nameOf(value: OnnxValue): string {
    const known = this.names.get(value);
    if (known !== undefined) return known;
    // An unrolled recurrent layer repeats the same few literals thousands of times.
    const isSmall = (value.data?.length ?? 0) <= SHARED_LITERAL_LENGTH;
    const contents = isSmall
      ? `${value.dtype} ${value.shape} ${ArrayBuffer.isView(value.data) ? value.data : JSON.stringify(value.data ?? value.places)}`
      : undefined;
    const name = (contents && this.#literalNames.get(contents)) ?? this.#writeLiteral(value);
    if (contents) this.#literalNames.set(contents, name);
    this.names.set(value, name);
    return name;
  }

  #newName(): string {
    const name = `_${this.#nameCount++}`;
    return this.#reserved.has(name) ? this.#newName() : name;
  }

  #declare(value: OnnxValue): string {
    const name = this.#newName();
    this.names.set(value, name);
    this.valueInfo.push(infoOf(name, value));
    return name;
  }

  #writePlaces(places: readonly AxisOffset[]): string {
    const combine = (op: string, left: OnnxValue, right: number[]): OnnxValue => {
      const result: OnnxValue = { dtype: 'int64', shape: [places.length] };
      this.write({ op, inputs: [left, ints(right)], outputs: [result] });
      return result;
    };
    const factors = places.map(({ perRow }) => perRow);
    const scaled = combine('Mul', this.rows, factors);
    const offsets = places.map(({ fixed }) => fixed);
    return this.nameOf(offsets.some(Boolean) ? combine('Add', scaled, offsets) : scaled);
  }

  #writeLiteral({ data, places, dtype, shape }: OnnxValue): string {
    if (places) return this.#writePlaces(places);
    if (!data) throw new Error(`The plan reads a ${dtype} value of shape [${shape}] before any node has written it.`);
    const name = this.#newName();
    const contents = Array.isArray(data)
      ? { stringData: data }
      : { rawData: new Uint8Array(data.buffer, data.byteOffset, data.byteLength) };
    this.initializer.push({ name, dims: shape, dataType: ONNX_TYPES[dtype], ...contents });
    return name;
  }
}

export function encodeModel({
  inputs,
  before = [],
  nodes,
  after = [],
  outputs,
  rows,
  metadata = {},
}: GraphParts): Uint8Array {
  const writer = new GraphWriter([...inputs, ...outputs].map(({ name }) => name));
  const fed = rows === undefined ? inputs : [...inputs, { name: rows, value: writer.rows }];
  for (const { name, value } of fed) writer.names.set(value, name);
  if (rows === undefined && inputs.length > 0) {
    writer.write({ op: 'Shape', inputs: [inputs[0].value], outputs: [writer.rows], attributes: { end: 1 } });
  }
  // A node writes straight into the first output that names its value. Every other output needs a copy.
  const written = new Set<OnnxValue>([...nodes, ...after].flatMap((node) => node.outputs));
  const copies: OnnxNode[] = [];
  for (const { name, value } of outputs) {
    const target = written.delete(value) ? value : { dtype: value.dtype, shape: value.shape };
    writer.names.set(target, name);
    if (target !== value) copies.push({ op: 'Identity', inputs: [value], outputs: [target] });
  }
  for (const node of before) writer.write(node, 'encoder');
  for (const node of nodes) for (const translated of translate(node)) writer.write(translated, node.origin);
  for (const node of [...after, ...copies]) writer.write(node);

  const { node, initializer, valueInfo, domains } = writer;
  const [input, output] = [fed, outputs].map((list) => list.map(({ name, value }) => infoOf(name, value)));
  const bytes = ModelProto.encode({
    irVersion: IR_VERSION,
    producerName: 'shardfit',
    opsetImport: [
      { domain: '', version: OPSET },
      ...[...domains].map((domain) => ({ domain, version: DOMAIN_VERSIONS[domain] ?? 1 })),
    ],
    metadataProps: Object.entries(metadata).map(([key, value]) => ({ key, value })),
    graph: { name: 'model', node, initializer, input, output, valueInfo },
  }).finish();
  return new Uint8Array(bytes);
}
