import type { SparseGradient, StepRequest, StepResult, TrainingRunner, Workspace } from '../backends/contract.ts';
import { type VectorKernels, vectorKernels } from '../optim/vectors.ts';
import type { Contribution } from './aggregation/exchange.ts';
import type { RowFetcher } from './aggregation/lookups.ts';
import { concatenateAs } from './aggregation/parts.ts';
import { sizeOfRole } from './aggregation/slices.ts';
import { type BatchTargets, withCopier } from './assembly.ts';
import type { BatchReader } from './batches.ts';
import type { Group } from './collectives.ts';
import type { TrainingSetup } from './protocol.ts';
import type { Stopwatch } from './stopwatch.ts';

/** Reused for a whole block, so that a step allocates no request. */
export interface GradientRequest {
  /** Local rows of the selected batch. */
  rows: number;
  /** The rows behind the whole update, by which each row's loss is divided. */
  totalRows: number;
  iteration: number;
  readonly watch: Stopwatch;
  /** For fetching rows of tables from other hosts. */
  readonly group?: Group;
  /** For a runner that adds up batch statistics with its peers. */
  readonly sumAcross?: StepRequest['sumAcross'];
  readonly afterRun?: (rows: number, result: StepResult) => void;
}

interface GradientParts {
  readonly runner: TrainingRunner;
  readonly batches: BatchReader;
  readonly workspace: Workspace;
  /** The flat vector. */
  readonly gradients: Float32Array;
  readonly fetcher?: RowFetcher;
}

const NO_ROWS: SparseGradient = { ids: new Int32Array(0), rows: new Float32Array(0) };

/** Runs the local rows of a batch through the model, at once or in micro-batches. */
export class LocalGradients {
  readonly #setup: TrainingSetup;
  readonly #runner: TrainingRunner;
  readonly #batches: BatchReader;
  readonly #fetcher: RowFetcher | undefined;
  readonly #targets: BatchTargets;
  readonly #kernels: VectorKernels;
  readonly #nothing: Contribution;
  readonly #state: Float32Array;
  /** The dense gradients and the new state; with micro-batches, also the running sum of each. */
  readonly #results: readonly Float32Array[];
  readonly #sums: readonly Float32Array[];
  readonly #step = { rows: 0, penaltyScale: 0, seed: 0, step: 0, sumAcross: undefined as StepRequest['sumAcross'] };

  /** The floats and arrays that an instance allocates from its arena. */
  static demandOf({ program: { signature }, microBatches }: TrainingSetup): { floats: number; arrays: number } {
    return {
      floats: microBatches > 1 ? sizeOfRole(signature, 'dense') + sizeOfRole(signature, 'state') : 0,
      arrays: 2,
    };
  }

  constructor(setup: TrainingSetup, { runner, batches, workspace, gradients: flat, fetcher }: GradientParts) {
    const { arena } = workspace;
    const { signature } = setup.program;
    const dense = sizeOfRole(signature, 'dense');
    const stateStart = dense + sizeOfRole(signature, 'sparse');
    this.#setup = setup;
    this.#step.seed = setup.source.seed;
    this.#runner = runner;
    this.#batches = batches;
    this.#fetcher = fetcher;
    const targets = { inputs: runner.inputs, labels: runner.labels, weights: runner.rowWeights };
    this.#targets = withCopier(workspace, setup.source.feed.layout, targets, runner.rowWeights.length);
    this.#kernels = vectorKernels(arena);
    this.#nothing = {
      objective: 0,
      sparse: signature.weights.filter(({ role }) => role === 'sparse').map(() => NO_ROWS),
    };
    this.#state = flat.subarray(stateStart, stateStart + sizeOfRole(signature, 'state'));
    this.#results = [flat.subarray(0, dense), this.#state];
    this.#sums = setup.microBatches > 1 ? this.#results.map(({ length }) => arena.floats(length)) : [];
  }

  compute(request: GradientRequest): Promise<Contribution> | Contribution {
    const microRows = Math.ceil(request.rows / this.#setup.microBatches);
    return this.#fetcher
      ? this.#computeWithPeers(this.#fetcher, microRows, request)
      : this.#compute(microRows, request);
  }

  /** A rank may have fewer micro-batches than the others, but must still take part in every fetch. */
  async #computeWithPeers(fetcher: RowFetcher, microRows: number, request: GradientRequest): Promise<Contribution> {
    const parts = request.rows && Math.ceil(request.rows / microRows);
    for (let idle = parts; idle < this.#setup.microBatches; idle++) await fetcher.fetch(request.group as Group, [], 0);
    request.watch.lap('exchange');
    return this.#compute(microRows, request);
  }

  #compute(microRows: number, request: GradientRequest): Promise<Contribution> | Contribution {
    this.#step.sumAcross = request.sumAcross;
    if (request.rows === 0) return request.sumAcross ? this.#joinSums(request) : this.#contributeNothing();
    return microRows === request.rows ? this.#run(microRows, request) : this.#accumulate(microRows, request);
  }

  #contributeNothing(): Contribution {
    for (const result of this.#results) result.fill(0);
    return this.#nothing;
  }

  /** With no rows the step still runs, as peers wait for this rank's part of each sum. Its results are discarded. */
  async #joinSums({ watch }: GradientRequest): Promise<Contribution> {
    this.#step.rows = 0;
    await this.#runner.step(this.#step);
    watch.lap('compute');
    return this.#contributeNothing();
  }

  async #accumulate(microRows: number, request: GradientRequest): Promise<Contribution> {
    let objective = 0;
    const tables: SparseGradient[][] = this.#nothing.sparse.map(() => []);
    for (const sum of this.#sums) sum.fill(0);
    for (let left = request.rows; left > 0; left -= microRows) {
      const result = await this.#run(Math.min(microRows, left), request);
      objective += result.objective;
      for (const [table, { ids, rows }] of result.sparse.entries()) {
        tables[table].push({ ids: ids.slice(), rows: rows.slice() });
      }
      for (const [index, sum] of this.#sums.entries()) {
        this.#kernels.sum(left > microRows ? sum : this.#results[index], [sum, this.#results[index]]);
      }
    }
    request.watch.lap('compute');
    return { objective, sparse: tables.map(joinSparse) };
  }

  async #run(rows: number, request: GradientRequest): Promise<StepResult> {
    const { totalRows, iteration, watch } = request;
    const runner = this.#runner;
    const { rowWeights } = runner;
    this.#batches.read(rows, this.#targets, runner.positions);
    this.#targets.copier?.copy(rows);
    this.#batches.weighSteps(runner.labels, rows);
    for (let row = 0; row < rows; row++) rowWeights[row] /= totalRows;
    watch.lap('data');
    if (this.#fetcher) {
      await this.#fetcher.fetch(request.group as Group, runner.inputs, rows);
      watch.lap('exchange');
    }
    // Regularisers and moving statistics apply once per batch, so each part is scaled by its share of the rows.
    const share = rows / totalRows;
    this.#step.rows = rows;
    this.#step.penaltyScale = share;
    this.#step.step = iteration;
    const result = await runner.step(this.#step);
    if (this.#state.length > 0) this.#kernels.scale(this.#state, share);
    request.afterRun?.(rows, result);
    watch.lap('compute');
    return result;
  }
}

function joinSparse(parts: readonly SparseGradient[]): SparseGradient {
  const [ids, rows] = [parts.map((part) => part.ids), parts.map((part) => part.rows)];
  return { ids: concatenateAs(Int32Array, ids), rows: concatenateAs(Float32Array, rows) };
}
