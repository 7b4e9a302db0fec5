import type { Attribute, Plan, Value } from './plan.ts';

const LONGEST_LITERAL = 8;

function describeLength(length: number): string {
  if (length >= 0) return String(length);
  return length === -1 ? 'rows' : `${-length}*rows`;
}

function describeType({ dtype, shape }: Value): string {
  return `${dtype}[${shape.map(describeLength).join(', ')}]`;
}

function describeLiteral(value: Value): string {
  if (value.sizes) {
    const { fixed, perRow } = value.sizes;
    const terms = fixed.map((base, i) => (perRow[i] ? `${describeLength(-perRow[i])}${base ? `+${base}` : ''}` : base));
    return `[${terms.join(', ')}]`;
  }
  if (!value.data || value.data.length > LONGEST_LITERAL) return `constant ${describeType(value)}`;
  const numbers = [...value.data].map((element) => Number(Number(element).toPrecision(7))).join(', ');
  return value.shape.length === 0 ? numbers : `[${numbers}]`;
}

function describeAttribute(attribute: Attribute): string {
  return JSON.stringify(
    typeof attribute === 'object' && !Array.isArray(attribute) ? Object.values(attribute)[0] : attribute,
  );
}

/** One line for each input, node and result. */
export function describePlan(plan: Plan, weightNames: readonly string[] = []): string {
  const names = new Map<Value, string>();
  const declare = (value: Value): string => {
    names.set(value, `%${names.size}`);
    return `${names.get(value)}: ${describeType(value)}`;
  };
  const mention = (value: Value | undefined): string => (value ? (names.get(value) ?? describeLiteral(value)) : '_');
  const label = (kind: string, index: number): string =>
    `${kind} ${/^(weight|gradient|sparse.*|assigned)$/.test(kind) ? (weightNames[index] ?? index) : index}`;

  const inputs = plan.inputs.map(({ kind, index, value }) => `${declare(value)} = ${label(kind, index)}`);
  const nodes = plan.nodes.map((node) => {
    const attributes = Object.entries(node.attributes).map(([name, value]) => `${name}=${describeAttribute(value)}`);
    const call = `${node.domain ? `${node.domain}.` : ''}${node.op}(${[...node.inputs.map(mention), ...attributes].join(', ')})`;
    return `${node.outputs.map(declare).join(', ')} = ${call}${node.origin ? `  # ${node.origin}` : ''}`;
  });
  const results = plan.results.map(({ kind, index, value }) => `${label(kind, index)} = ${mention(value)}`);
  return [...inputs, ...nodes, ...results].join('\n');
}

/** A node's origin as the subject of a sentence. */
export function describeOrigin(origin: string | undefined): string {
  return origin === undefined || origin === 'loss' ? 'the loss or a regulariser' : `layer "${origin}"`;
}
