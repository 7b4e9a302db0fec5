import type { Place } from './operators.ts';
import type { AnyNode, MixedPlan, Value } from './plan.ts';

const LONGEST_LITERAL = 8;

function describeLength(length: number): string {
  if (length >= 0) return String(length);
  return length === -1 ? 'rows' : `${-length}*rows`;
}

function describeType({ dtype, shape }: Value): string {
  return `${dtype}[${shape.map(describeLength).join(', ')}]`;
}

function describeLiteral(value: Value): string {
  if (!value.data || value.data.length > LONGEST_LITERAL) return `constant ${describeType(value)}`;
  const numbers = [...value.data].map((element) => Number(element.toPrecision(7))).join(', ');
  return value.shape.length === 0 ? numbers : `[${numbers}]`;
}

function describePlace({ fixed, perRow }: Place): string {
  if (perRow === 0) return String(fixed);
  return `${perRow}*rows${fixed > 0 ? '+' : ''}${fixed || ''}`;
}

function describeAttribute(attribute: unknown): string {
  if (Array.isArray(attribute)) return `[${attribute.map(describeAttribute).join(',')}]`;
  return typeof attribute === 'object' ? describePlace(attribute as Place) : String(attribute);
}

/** Unlike JSON, this tells the infinities and NaN apart. */
export function describeAttributes({ attributes }: AnyNode): string[] {
  return Object.entries(attributes).map(([name, value]) => `${name}=${describeAttribute(value)}`);
}

/** One line for each input, node and result. */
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
  const nodes = plan.nodes.map((node) => {
    const call = `${node.op}(${[...node.inputs.map(mention), ...describeAttributes(node)].join(', ')})`;
    return `${node.outputs.map(declare).join(', ')} = ${call}${node.origin ? `  # ${node.origin}` : ''}`;
  });
  const results = plan.results.map(({ kind, index, value }) => `${label(kind, index)} = ${mention(value)}`);
  return [...inputs, ...nodes, ...results].join('\n');
}

/** A node's origin as the subject of a sentence. */
export function describeOrigin(origin: string | undefined): string {
  return origin === undefined || origin === 'loss' ? 'the loss or a regulariser' : `layer "${origin}"`;
}
