import type { AxisOffset, ScanBody } from './operators.ts';
import type { AnyNode, MixedPlan, Value } from './plan.ts';

const LONGEST_LITERAL = 8;

function describeLength(length: number): string {
  if (length >= 0) return String(length);
  return length === -1 ? 'rows' : `${-length}*rows`;
}

export const describeShape = (shape: Value['shape']): string => `[${shape.map(describeLength).join(', ')}]`;

function describeType({ dtype, shape }: Value): string {
  return `${dtype}${describeShape(shape)}`;
}

function describeLiteral(value: Value): string {
  if (!value.data || value.data.length > LONGEST_LITERAL) return `constant ${describeType(value)}`;
  const numbers = [...value.data].map((element) => Number(element.toPrecision(7))).join(', ');
  return value.shape.length === 0 ? numbers : `[${numbers}]`;
}

function describePlace({ fixed, perRow }: AxisOffset): string {
  if (perRow === 0) return String(fixed);
  return `${perRow}*rows${fixed > 0 ? '+' : ''}${fixed || ''}`;
}

function describeAttribute(attribute: unknown): string {
  if (Array.isArray(attribute)) return `[${attribute.map(describeAttribute).join(',')}]`;
  return typeof attribute === 'object' ? describePlace(attribute as AxisOffset) : String(attribute);
}

/** Unlike JSON, this distinguishes the infinities and NaN. A loop's body is omitted. */
export function describeAttributes({ attributes }: AnyNode): string[] {
  return Object.entries(attributes)
    .filter(([name]) => name !== 'body')
    .map(([name, value]) => `${name}=${describeAttribute(value)}`);
}

/** One line for each input, node and result. A loop's body is indented below it. */
export function describePlan(plan: MixedPlan, weightNames: readonly string[] = []): string {
  const names = new Map<Value, string>();
  const declare = (value: Value): string => {
    names.set(value, `%${names.size}`);
    return `${names.get(value)}: ${describeType(value)}`;
  };
  const mention = (value: Value): string => names.get(value) ?? describeLiteral(value);
  const label = (kind: string, index: number): string =>
    `${kind} ${/^(weight|gradient|sparse.*|assigned)$/.test(kind) ? (weightNames[index] ?? index) : index}`;

  const inputs = plan.inputs.map(({ kind, index, value }) => `${declare(value)} = ${label(kind, index)}`);
  const bodyLines = (body: ScanBody): string[] => [
    ...body.states.map((value, index) => `${declare(value)} = state ${index}`),
    ...body.slices.map((value, index) => `${declare(value)} = slice ${index}`),
    ...body.captured.map((value, index) => `${declare(value)} = captured ${index}`),
    ...body.nodes.flatMap(nodeLines),
    ...body.nextStates.map((value, index) => `next state ${index} = ${mention(value)}`),
    ...body.stacked.map((value, index) => `stack ${index} = ${mention(value)}`),
  ];
  const nodeLines = (node: AnyNode): string[] => {
    const call = `${node.op}(${[...node.inputs.map(mention), ...describeAttributes(node)].join(', ')})`;
    const line = `${node.outputs.map(declare).join(', ')} = ${call}${node.origin ? `  # ${node.origin}` : ''}`;
    return [line, ...(node.op === 'Scan' ? bodyLines(node.attributes.body).map((inner) => `  ${inner}`) : [])];
  };
  const nodes = plan.nodes.flatMap(nodeLines);
  const results = plan.results.map(({ kind, index, value }) => `${label(kind, index)} = ${mention(value)}`);
  return [...inputs, ...nodes, ...results].join('\n');
}

/** A node's origin as the subject of a sentence. */
export function describeOrigin(origin: string | undefined): string {
  return origin === undefined || origin === 'loss' ? 'the loss or a regulariser' : `layer "${origin}"`;
}
