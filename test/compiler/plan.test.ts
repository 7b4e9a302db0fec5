import { deserialize, serialize } from 'node:v8';
import { expect, test } from 'vitest';
import { compile } from '../../src/compiler/compile.ts';
import { describePlan } from '../../src/plan/describe.ts';
import { BINARY, LOGICAL, PREDICATES, REDUCTIONS, SPATIAL, UNARY } from '../../src/plan/operators.ts';
import { catalogue } from './catalogue.ts';
import { withDefaults } from './oracle.ts';

const OTHERS =
  'Where Cast Clip LeakyRelu Range RowCount Reshape Expand Tile Transpose Concat Split Slice Pad Gather SegmentSum ' +
  'ArgMax ArgMin Softmax CumSum Gemm MatMul Einsum';
const OPERATORS = [...UNARY, ...BINARY, ...PREDICATES, ...LOGICAL, ...REDUCTIONS, ...SPATIAL, ...OTHERS.split(' ')];

function expectWellFormed({ inputs, nodes, results }) {
  const written = new Set(inputs.map(({ value }) => value));
  const unknown = (values) => values.filter((value) => !value.data && !written.has(value));
  for (const node of nodes) {
    expect(OPERATORS).toContain(node.op);
    expect(unknown(node.inputs)).toEqual([]);
    for (const value of [...node.inputs, ...node.outputs]) expect(['float32', 'int32', 'bool']).toContain(value.dtype);
    for (const output of node.outputs) written.add(output);
  }
  expect(unknown(results.map(({ value }) => value))).toEqual([]);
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
