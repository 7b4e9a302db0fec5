import type { Program } from '../backends/contract.ts';
import type { Compiled } from '../compiler/compile.ts';
import { sizeOfRole, slicePlanFor } from '../training/aggregation/slices.ts';
import { flatSize } from '../training/flat.ts';

const FLOAT_BYTES = 4;
const HEADER_FIELD_BYTES = 8;

const count = (value: number): string => value.toLocaleString('en-US');

export function explanation(compiled: Compiled, executors: number): string {
  const { program, fallbackReason } = compiled;
  const { signature } = program;
  const trainable = sizeOfRole(signature, 'dense') + sizeOfRole(signature, 'sparse');
  const tables = signature.weights.filter(({ role }) => role === 'sparse');
  const { sliced } = slicePlanFor({ program }, executors);
  const exchange = sliced ? 'two hops; each updates a slice of the weights' : 'one hop; each repeats the update';
  const forTables = tables.map(
    ({ name, size, shape }) =>
      `  plus ${count((executors - 1) * FLOAT_BYTES * (1 + size / shape[0]))} for each id that it looks up in ${name}`,
  );
  return [
    `Engine: ${program.engine}${fallbackReason ? ` (${fallbackReason})` : ''}`,
    `Parameters: ${count(flatSize(signature))}, of which ${count(trainable)} are trained`,
    `Executors: ${executors}${executors > 1 ? `, with ${exchange}` : ''}`,
    `Bytes that an executor sends a step: ${count(denseBytesPerStep(program, executors))}`,
    ...(executors > 1 ? forTables : []),
    '',
    'Plan:',
    compiled.describe(),
  ].join('\n');
}

/** For the first rank, whose slice is the largest, with gradients in float32. */
function denseBytesPerStep(program: Program, executors: number): number {
  const { signature } = program;
  const plan = slicePlanFor({ program }, executors);
  const dense = sizeOfRole(signature, 'dense');
  const own = plan.pieces.flatMap((stage) => stage[0]).reduce((total, { start, end }) => total + end - start, 0);
  const peers = executors - 1;
  const floats = peers * (own + sizeOfRole(signature, 'state')) + (plan.sliced ? dense - own : 0);
  const headerFields = 1 + signature.weights.filter(({ role }) => role === 'sparse').length;
  return floats * FLOAT_BYTES + peers * headerFields * HEADER_FIELD_BYTES;
}
