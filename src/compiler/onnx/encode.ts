/** Writes nodes as an ONNX model. */

import { Builder, ints, lengths, ONNX_TYPES } from '../../plan/builder.ts';
import type { Attribute, Node, Shape, Value } from '../../plan/plan.ts';
import { ModelProto } from './schema.ts';

const IR_VERSION = 8;
const OPSET = 18;

export interface NamedValue {
  readonly name: string;
  readonly value: Value;
}

export interface GraphParts {
  readonly inputs: readonly NamedValue[];
  readonly nodes: readonly Node[];
  readonly outputs: readonly NamedValue[];
  /** The name of an extra first output, an empty sequence. */
  readonly decoy?: string;
}

/** `type` is the code of `AttributeProto.AttributeType`. */
function attributeOf(name: string, value: Attribute): object {
  if (typeof value === 'number') return { name, type: 2, i: value };
  if (typeof value === 'string') return { name, type: 3, s: value };
  if ('float' in value) return { name, type: 1, f: value.float };
  if ('floats' in value) return { name, type: 6, floats: value.floats };
  if ('strings' in value) return { name, type: 8, strings: value.strings };
  return { name, type: 7, ints: value };
}

function infoOf(name: string, { dtype, shape }: Value): object {
  const dim = shape.map((length) =>
    length >= 0 ? { dimValue: length } : { dimParam: length === -1 ? 'rows' : `rows_times_${-length}` },
  );
  return { name, type: { tensorType: { elemType: ONNX_TYPES[dtype], shape: { dim } } } };
}

/** `Reshape` can work out one length by itself, which saves computing it from the rows. */
function reshapeTarget(shape: Shape): Value {
  const growing = shape.filter((length) => length < 0).length;
  return growing === 1 ? ints(shape.map((length) => (length < 0 ? -1 : length))) : lengths(shape);
}

const SHARED_LITERAL_LENGTH = 16;

class GraphWriter {
  readonly node: object[] = [];
  readonly initializer: object[] = [];
  readonly valueInfo: object[] = [];
  readonly names = new Map<Value, string>();
  readonly #literalNames = new Map<string, string>();
  readonly #rows: Value;
  #nameCount = 0;

  constructor(rows: Value) {
    this.#rows = rows;
  }

  write({ op, domain, inputs, outputs, attributes, origin }: Node): void {
    const input = inputs.map((value) => (value ? this.nameOf(value) : ''));
    if (op === 'Reshape') input.push(this.nameOf(reshapeTarget(outputs[0].shape)));
    if (op === 'Expand') input.push(this.nameOf(lengths(outputs[0].shape)));
    const output = outputs.map((value) => this.names.get(value) ?? this.#declare(value));
    const attribute = Object.entries(attributes).map(([name, value]) => attributeOf(name, value));
    this.node.push({ name: `${origin ?? ''}/${op}_${this.node.length}`, opType: op, domain, input, output, attribute });
  }

  nameOf(value: Value): string {
    const known = this.names.get(value);
    if (known !== undefined) return known;
    // An unrolled recurrent layer repeats the same few literals thousands of times.
    const isSmall = (value.data?.length ?? 0) <= SHARED_LITERAL_LENGTH;
    const contents = isSmall ? `${value.dtype} ${value.shape} ${value.data ?? JSON.stringify(value.sizes)}` : undefined;
    const name = (contents && this.#literalNames.get(contents)) ?? this.#writeLiteral(value);
    if (contents) this.#literalNames.set(contents, name);
    this.names.set(value, name);
    return name;
  }

  #declare(value: Value): string {
    const name = `_${this.#nameCount++}`;
    this.names.set(value, name);
    this.valueInfo.push(infoOf(name, value));
    return name;
  }

  #writeLiteral({ data, sizes, dtype, shape }: Value): string {
    if (sizes) {
      const builder = new Builder();
      const scaled = builder.map('Mul', this.#rows, ints(sizes.perRow));
      const total = sizes.fixed.some(Boolean) ? builder.map('Add', scaled, ints(sizes.fixed)) : scaled;
      for (const node of builder.nodes) this.write(node);
      return this.nameOf(total);
    }
    if (!data) throw new Error(`The plan reads a ${dtype} value of shape [${shape}] before any node has written it.`);
    const name = `_${this.#nameCount++}`;
    const rawData = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    this.initializer.push({ name, dims: shape, dataType: ONNX_TYPES[dtype], rawData });
    return name;
  }
}

/** `rows` is an int64 vector that holds the number of rows: one of the inputs, or the output of the first node. */
export function encodeModel({ inputs, nodes, outputs, decoy }: GraphParts, rows: Value): Uint8Array {
  const writer = new GraphWriter(rows);
  for (const { name, value } of inputs) writer.names.set(value, name);
  // A node writes straight into the first output that names its value. Every other output needs a copy.
  const written = new Set(nodes.flatMap((node) => node.outputs));
  const copies: Node[] = [];
  for (const { name, value } of outputs) {
    const target = written.delete(value) ? value : { dtype: value.dtype, shape: value.shape };
    writer.names.set(target, name);
    if (target !== value) copies.push({ op: 'Identity', inputs: [value], outputs: [target], attributes: {} });
  }
  for (const node of [...nodes, ...copies]) writer.write(node);

  const domains = new Set(nodes.flatMap((node) => node.domain ?? []));
  const { node, initializer, valueInfo } = writer;
  const [input, output] = [inputs, outputs].map((list) => list.map(({ name, value }) => infoOf(name, value)));
  if (decoy) {
    node.push({ opType: 'SequenceEmpty', output: [decoy] });
    output.unshift({
      name: decoy,
      type: { sequenceType: { elemType: { tensorType: { elemType: ONNX_TYPES.float32 } } } },
    });
  }
  const bytes = ModelProto.encode({
    irVersion: IR_VERSION,
    producerName: 'shardfit',
    opsetImport: [{ domain: '', version: OPSET }, ...[...domains].map((domain) => ({ domain, version: 1 }))],
    graph: { name: 'model', node, initializer, input, output, valueInfo },
  }).finish();
  return new Uint8Array(bytes);
}
