
import { type Builder, placeAfter } from '../../plan/builder.ts';
import type { AxisOffset } from '../../plan/operators.ts';
import { type Node, type NodeOf, type Shape, sameShape, type Value } from '../../plan/plan.ts';
import { CHANGING_NUMBERS, type Unifier } from './unifier.ts';

export const VARY_WITH_ROWS = ['Slice', 'Pad', 'Clip'] as const;

/** `Pad` takes only fixed margins, so this gathers each position of the padded axis and fills those outside `x`. */
function padAlong(b: Builder, x: Value, axis: number, start: AxisOffset, length: number, fill: Value): Value {
  const wanted = b.map('Sub', b.range(length), b.indexOf(start));
  const last = b.map('Sub', b.indexOf(placeAfter(x.shape[axis])), 1);
  const nearest = b.map('Min', b.map('Max', wanted, 0), last);
  const isInside = b.reshape(b.map('Equal', wanted, nearest), x.shape.map(() => 1).with(axis, length));
  return b.map('Where', isInside, b.gather(x, nearest, axis), fill);
}

/** Merges twin nodes whose attributes depend on the row count. `x` and `shape` are their merged input and shape. */
export function emitAcross(
  unifier: Unifier,
  node: NodeOf<(typeof VARY_WITH_ROWS)[number]>,
  twin: Node,
  x: Value,
  shape: Shape,
): Value {
  const b = unifier.builder;
  switch (node.op) {
    case 'Slice': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      if (!sameShape(first.steps, second.steps)) unifier.refuse(CHANGING_NUMBERS);
      const starts = first.starts.map(({ fixed }, axis) => unifier.place(fixed, second.starts[axis].fixed));
      return b.emit('Slice', [x], shape, { starts, steps: first.steps });
    }
    case 'Pad': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      const fill = unifier.scalar(first.fill, second.fill, x.dtype);
      return shape.reduce((padded, length, axis) => {
        const start = unifier.place(first.before[axis], second.before[axis]);
        return length === x.shape[axis] ? padded : padAlong(b, padded, axis, start, length, fill);
      }, x);
    }
    case 'Clip': {
      const [first, second] = [node.attributes, (twin as typeof node).attributes];
      const raised = b.map('Max', x, unifier.scalar(first.min, second.min, x.dtype));
      return b.map('Min', raised, unifier.scalar(first.max, second.max, x.dtype));
    }
  }
}
