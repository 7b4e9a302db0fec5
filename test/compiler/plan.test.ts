import { deserialize, serialize } from 'node:v8';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { describePlan } from '../../src/plan/describe.ts';
import { stepsOf } from '../../src/plan/loops.ts';
import { BINARY, LOGICAL, PREDICATES, REDUCTIONS, SPATIAL, UNARY } from '../../src/plan/operators.ts';
import { catalogue } from './catalogue.ts';
import { withDefaults } from './oracle.ts';

const OTHERS =
  'Where Cast Clip LeakyRelu Range RowCount Reshape Expand Tile Transpose Concat Split Slice Pad Gather SegmentSum ' +
  'ArgMax ArgMin Softmax CumSum Gemm MatMul Einsum Scan SumAcross';
const OPERATORS = [...UNARY, ...BINARY, ...PREDICATES, ...LOGICAL, ...REDUCTIONS, ...SPATIAL, ...OTHERS.split(' ')];

function expectWellFormed({ inputs, nodes, results }) {
  const written = new Set(inputs.map(({ value }) => value));
  const unknown = (values) => values.filter((value) => !value.data && !written.has(value));
  for (const node of nodes) {
    expect(OPERATORS).toContain(node.op);
    expect(unknown(node.inputs)).toEqual([]);
    for (const value of [...node.inputs, ...node.outputs]) expect(['float32', 'int32', 'bool']).toContain(value.dtype);
    for (const output of node.outputs) written.add(output);
    if (node.op === 'Scan') expectWellFormedLoop(node);
  }
  expect(unknown(results.map(({ value }) => value))).toEqual([]);
}

function expectWellFormedLoop(node) {
  const { states, slices, captured, nodes, nextStates, stacked } = node.attributes.body;
  const types = (values, ...steps) => values.map(({ dtype, shape }) => [dtype, ...steps, ...shape]);
  expect(types(node.inputs)).toEqual([...types(states), ...types(slices, stepsOf(node)), ...types(captured)]);
  expect(types(node.outputs)).toEqual([...types(states), ...types(stacked, stepsOf(node))]);
  expect(types(nextStates)).toEqual(types(states));
  const ports = (...lists) => lists.flat().map((value) => ({ value }));
  expectWellFormed({ inputs: ports(states, slices, captured), nodes, results: ports(nextStates, stacked) });
}

test.each(catalogue.filter(({ outcome }) => outcome === 'compiles'))(
  'the plan of $name $variant crosses the wire, and holds only listed operators',
  async (entry) => {
    const { program } = await compile(withDefaults(entry.request()));
    const received = deserialize(serialize(program));
    expect(describePlan(received.plan)).toBe(describePlan(program.plan));
    expectWellFormed(received.plan);
    if (program.constraints) expectWellFormed(received.constraints);
  },
);
