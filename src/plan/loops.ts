import type { Node, NodeOf } from './plan.ts';

export function stepsOf({ inputs, outputs, attributes: { body } }: NodeOf<'Scan'>): number {
  return (body.slices.length > 0 ? inputs : outputs)[body.states.length].shape[0];
}

/** The nodes of a plan, and those in the bodies of its loops. */
export function withBodies(nodes: readonly Node[]): Node[] {
  return nodes.flatMap((node) => (node.op === 'Scan' ? [node, ...node.attributes.body.nodes] : node));
}
