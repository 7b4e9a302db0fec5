import { chooseBackend } from '../backends/choose.ts';
import type { Backend, BackendDescription, Program } from '../backends/contract.ts';
import { processLimits } from '../cluster/limits.ts';
import { localExecutors } from '../cluster/resources.ts';
import type { Compiled } from '../compiler/compile.ts';
import { fetchableTables } from '../training/aggregation/lookups.ts';
import { flatSize, sizeOfRole, slicingFor, tablesOf, totalLength } from '../training/aggregation/slices.ts';
import { type Neighbourhoods, Team, withoutNeighbours } from '../training/aggregation/team.ts';
import {
  type BatchStatistics,
  type LocalCause,
  statisticsOn,
  takesBatchStatistics,
} from '../training/batch-statistics.ts';
import type { ReplicaDescription } from '../training/protocol.ts';
import { withCommas } from '../wording/numbers.ts';
import { DEFAULT_BATCH_SIZE } from './fit/setup.ts';
import type { ExplainOptions } from './options.ts';
import type { EstimatorSettings } from './settings.ts';

const FLOAT_BYTES = 4;
const HEADER_FIELD_BYTES = 8;
const BACKEND_NAMES = { native: 'native', onnx: 'ONNX Runtime', tfjs: 'eager tfjs' };
const LOCAL_CAUSES: Record<LocalCause, string> = {
  option: "batchStatistics is 'local'",
  microBatches: 'microBatches runs a batch in parts',
  averageEvery: 'with averageEvery, executors step on their own',
  customLoop: 'in cluster.run, each rank computes its gradients on its own',
  checkpoint: 'the resumed checkpoint was trained so',
  backend: 'not every executor runs the native back end',
};

/** `lastFit` is what the executors of the last fit reported. Without it, the text describes this machine. */
export async function explanation(
  compiled: Compiled,
  { backend: choice, precision }: Pick<EstimatorSettings, 'backend' | 'precision'>,
  lastFit: readonly ReplicaDescription[] | undefined,
  { executors = lastFit?.length ?? localExecutors(processLimits()), disassemble = false }: ExplainOptions,
): Promise<string> {
  const { program, fallbackReason } = compiled;
  const { signature } = program;
  // Remote executors may have run native code that this machine cannot.
  const here = await chooseBackend(program, lastFit && choice === 'native' ? 'auto' : choice, precision);
  const used = lastFit?.map(({ backend }) => backend) ?? [here.description];
  const usedNames = [...new Set(used.map(backendName))];
  const neighbourhoods = lastFit?.length === executors ? lastFit[0].neighbourhoods : onThisMachine(here, executors);
  const trainable = sizeOfRole(signature, 'dense') + sizeOfRole(signature, 'sparse');
  const { threads = 1, maxRows = DEFAULT_BATCH_SIZE } = lastFit?.[0] ?? {};
  const statistics = takesBatchStatistics(program) ? (lastFit?.[0].batchStatistics ?? statisticsOn(used)) : undefined;
  const hasPeers = statistics?.scope === 'global' && executors > 1;
  const kernels = used.some(({ name }) => name === 'native')
    ? await here.describe(program, { threads, maxRows, hasPeers, disassemble })
    : '';
  const precisions = [...new Set(used.map(precisionName))];
  const isAsUsed =
    usedNames.includes(backendName(here.description)) && precisions.includes(precisionName(here.description));
  return [
    `Engine: ${program.engine}${fallbackReason ? ` (${fallbackReason})` : ''}`,
    `Back end: ${usedNames.join('; ')}`,
    `Precision: ${precisions.join('; ')}`,
    `Parameters: ${withCommas(flatSize(signature))}, of which ${withCommas(trainable)} are trained`,
    ...describeExchange(program, neighbourhoods),
    ...(statistics ? [`Batch statistics: ${describeStatistics(statistics)}`] : []),
    '',
    'Plan:',
    compiled.describe(),
    ...(kernels ? ['', isAsUsed ? 'Kernels:' : 'Kernels, as this machine would generate them:', kernels] : []),
  ].join('\n');
}

function precisionName({ precision = 'float32', float32Reason }: BackendDescription): string {
  return float32Reason ? `${precision} (${float32Reason})` : precision;
}

function backendName({ name, instructionSet, reason }: BackendDescription): string {
  const detail = instructionSet ?? reason;
  return `${BACKEND_NAMES[name]}${detail ? ` (${detail})` : ''}`;
}

function describeStatistics(statistics: BatchStatistics): string {
  return statistics.scope === 'global'
    ? 'global (over the rows of all executors)'
    : `local (${LOCAL_CAUSES[statistics.cause]})`;
}

function onThisMachine({ usesAnyMemory }: Backend, executors: number): Neighbourhoods {
  const apart = withoutNeighbours(executors);
  return usesAnyMemory ? [apart.flat()] : apart;
}

function describeExchange(program: Program, neighbourhoods: Neighbourhoods): string[] {
  const team = new Team(0, neighbourhoods);
  const { size, sharesMemory, remote, proxies } = team;
  const bytes = `Bytes that an executor sends a step: ${withCommas(denseBytesPerStep(program, team))}`;
  if (size === 1) return ['Executors: 1', bytes];
  const { sliced } = slicingFor({ program }, size, sharesMemory);
  const work = sliced ? 'each updates a slice of the weights' : 'each repeats the update';
  if (remote.length === 0) {
    const overSockets = denseBytesPerStep(program, new Team(0, withoutNeighbours(size)));
    return [`Executors: ${size}; ${work}`, 'Shared memory: yes', `${bytes} (${withCommas(overSockets)} over sockets)`];
  }
  const fetchable = fetchableTables(program);
  const groups = neighbourhoods.map(({ length }) => length).join(' + ');
  return [
    `Executors: ${size}, with ${sliced ? 'two hops' : 'one hop'}; ${work}`,
    `Shared memory: ${sharesMemory ? `within groups of ${groups} executors, with sockets between them` : 'no'}`,
    bytes,
    ...tablesOf(program.signature).map(({ name, width, weight }) => {
      const isFetched = fetchable.some((table) => table.weight === weight);
      const fetching = isFetched ? ', and the rows that other hosts fetch if its optimizer has state' : '';
      return `  plus ${withCommas(proxies.length * FLOAT_BYTES * (1 + width))} for each id that it looks up in ${name}${fetching}`;
    }),
  ];
}

/** Assumes that gradients are sent as float32. */
function denseBytesPerStep(program: Program, { rank, size, sharesMemory, remote, proxies }: Team): number {
  const { signature } = program;
  const slicing = slicingFor({ program }, size, sharesMemory);
  const updatedBy = (updater: number): number => totalLength(slicing.pieces[updater]);
  const gradients = remote.reduce((total, peer) => total + updatedBy(peer) + sizeOfRole(signature, 'state'), 0);
  const published = slicing.sliced ? proxies.length * updatedBy(rank) : 0;
  return (gradients + published) * FLOAT_BYTES + remote.length * (1 + tablesOf(signature).length) * HEADER_FIELD_BYTES;
}
