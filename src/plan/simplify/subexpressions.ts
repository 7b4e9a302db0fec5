import { describeAttributes } from '../describe.ts';
import { COMMUTATIVE } from '../pattern.ts';
import type { Value } from '../plan.ts';
import type { Rule } from '../rewrite.ts';

const LONGEST_COMPARED_LITERAL = 64;

/**
 * Common subexpression elimination. Every operator is pure, since random values are inputs of the plan. This pass
 * remembers each node that it keeps, so it must come last in a sweep, where no other pass can still replace the node.
 */
export function shareSubexpressions(): Rule {
  const keys = new Map<Value, string>();
  const keyOf = (value: Value): string => {
    let key = keys.get(value);
    if (key === undefined) {
      const isComparable = value.data && value.data.length <= LONGEST_COMPARED_LITERAL;
      key = isComparable ? `${value.dtype}[${value.shape}]${value.data}` : `%${keys.size}`;
      keys.set(value, key);
    }
    return key;
  };
  const computed = new Map<string, readonly Value[]>();
  return (node) => {
    // The key does not cover a loop's body.
    if (node.op === 'Scan') return undefined;
    const inputs = node.inputs.map(keyOf);
    if (COMMUTATIVE.has(node.op)) inputs.sort();
    const types = node.outputs.map(({ dtype, shape }) => `${dtype}[${shape}]`);
    const key = [node.op, ...inputs, ...describeAttributes(node), ...types].join(' ');
    const earlier = computed.get(key);
    if (!earlier) computed.set(key, node.outputs);
    return earlier;
  };
}
