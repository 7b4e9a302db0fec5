/** Unrolls loops, so that ONNX Runtime can allocate the memory of one flat graph. */
import { stepsOf } from '../../plan/loops.ts';
import type { Shape, Value } from '../../plan/plan.ts';
import type { Rewriter, Rule } from '../../plan/rewrite.ts';

/** Steps are concatenated along their first axis, so a scalar needs one. */
const withAxis = (shape: Shape): Shape => (shape.length > 0 ? shape : [1]);

function unstack(graph: Rewriter, sequence: Value): Value[] {
  const [steps, ...shape] = sequence.shape;
  const [length, ...rest] = withAxis(shape);
  const parts = graph.split(graph.reshape(sequence, [steps * length, ...rest]), Array(steps).fill(length), 0);
  return shape.length > 0 ? parts : parts.map((part) => graph.reshape(part, []));
}

function stack(graph: Rewriter, parts: readonly Value[]): Value {
  const [{ shape }] = parts;
  const joined = graph.concat(shape.length > 0 ? parts : parts.map((part) => graph.reshape(part, [1])), 0);
  return graph.reshape(joined, [parts.length, ...shape]);
}

export function unrollLoops(): Rule {
  // A later loop reads an earlier loop's steps directly, so most stacks end up as dead code.
  const partsOf = new Map<Value, readonly Value[]>();
  return (node, graph) => {
    if (node.op !== 'Scan') return undefined;
    const { body, reverse } = node.attributes;
    const steps = stepsOf(node);
    const firstCaptured = body.states.length + body.slices.length;
    const sequences = node.inputs.slice(body.states.length, firstCaptured).map((sequence) => {
      if (!partsOf.has(sequence)) partsOf.set(sequence, unstack(graph, sequence));
      return partsOf.get(sequence) as readonly Value[];
    });
    const parameters = [...body.states, ...body.slices, ...body.captured];
    const stacked = body.stacked.map(() => Array<Value>(steps));
    let states = node.inputs.slice(0, body.states.length);
    for (let iteration = 0; iteration < steps; iteration++) {
      const step = reverse ? steps - 1 - iteration : iteration;
      const operands = [...states, ...sequences.map((parts) => parts[step]), ...node.inputs.slice(firstCaptured)];
      const copies = new Map(parameters.map((parameter, i) => [parameter, operands[i]]));
      const copyOf = (value: Value): Value => copies.get(value) ?? value;
      for (const inner of body.nodes) {
        for (const output of inner.outputs) copies.set(output, { ...output });
        graph.nodes.push({ ...inner, inputs: inner.inputs.map(copyOf), outputs: inner.outputs.map(copyOf) });
      }
      for (const [i, value] of body.stacked.entries()) stacked[i][step] = copyOf(value);
      states = body.nextStates.map(copyOf);
    }
    const stacks = stacked.map((parts) => {
      const whole = stack(graph, parts);
      partsOf.set(whole, parts);
      return whole;
    });
    return [...states, ...stacks];
  };
}
