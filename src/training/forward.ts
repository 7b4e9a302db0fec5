/** The executor's side of `evaluate` and `predict`: a forward program run over one partition at a time. */

import { type Data, Field, makeData, Struct, type Table } from 'apache-arrow';
import { withColumns } from '../../shards/arrow/table.ts';
import { numberData, tensorData } from '../../shards/arrow/tensor.ts';
import type { Classes } from '../../shards/features/tabular/classes.ts';
import { predictionColumns } from '../../shards/features/tabular/predictions.ts';
import type { FeedHandle } from '../../shards/feed/contract.ts';
import { cursorOver } from '../../shards/feed/cursor.ts';
import { chooseBackend } from '../backends/choose.ts';
import type { BackendChoice, ForwardRunner, Program, Workspace } from '../backends/contract.ts';
import { flatSize } from './aggregation/slices.ts';
import { type BatchTargets, withCopier } from './assembly.ts';
import { weighSteps } from './padding.ts';
import type { WeightRange } from './protocol.ts';
import { reviveMetric, type ShippedMetric } from './shipped-metrics.ts';
import { type BoundMetric, rowSize, type ScoredBatch, Tallies } from './tallies.ts';
import { EventLoopTurns } from './turns.ts';

export interface ForwardSetup {
  readonly program: Program;
  readonly backend: BackendChoice;
  readonly feed: FeedHandle;
  readonly batchSize: number;
  readonly fromLogits: boolean;
  readonly metrics: readonly ShippedMetric[];
  readonly groupCount: number;
  /** For each mask, the mean number of real steps in the rows to score. */
  readonly meanSteps: readonly number[];
  /** Set when the outputs are to be turned back into labels. */
  readonly classes?: Classes;
}

export class ForwardPass {
  readonly #setup: ForwardSetup;
  readonly #weights: Float32Array;
  readonly #workspace: Workspace;
  readonly #runner: ForwardRunner;
  readonly #metrics: readonly BoundMetric[];
  readonly #targets: BatchTargets;

  /** The weights are zeros until `write` sets them. */
  static async open(setup: ForwardSetup, threads: number): Promise<ForwardPass> {
    const { program, batchSize } = setup;
    const weights = new Float32Array(flatSize(program.signature));
    const backend = await chooseBackend(program, setup.backend);
    const workspace = backend.open({ threads, floats: 0 });
    try {
      const runner = await workspace.openForward(program, { maxRows: batchSize, weights });
      return new ForwardPass(setup, weights, workspace, runner);
    } catch (error) {
      workspace.dispose();
      throw error;
    }
  }

  private constructor(setup: ForwardSetup, weights: Float32Array, workspace: Workspace, runner: ForwardRunner) {
    this.#weights = weights;
    this.#setup = setup;
    this.#workspace = workspace;
    this.#runner = runner;
    this.#metrics = setup.metrics.map(reviveMetric);
    const { feed, batchSize, groupCount } = setup;
    const groups = Array.from({ length: groupCount }, () => new Float64Array(batchSize));
    this.#targets = withCopier(
      workspace,
      feed.layout,
      { inputs: runner.inputs, labels: runner.labels, groups },
      batchSize,
    );
  }

  write({ weight, start }: WeightRange, values: Float32Array): void {
    this.#weights.set(values, this.#setup.program.signature.weights[weight].offset + start);
  }

  /** One tally for each metric, over the first `rows` rows of a feed's partition. */
  async tally(records: Table, rows: number, signal: AbortSignal): Promise<unknown[]> {
    const tallies = new Tallies(this.#metrics, this.#setup.program.signature, this.#setup.fromLogits);
    await this.#eachBatch(records, rows, signal, (batch) => tallies.add(batch));
    return tallies.totals;
  }

  /** `source` with the predictions for its rows, which `records` holds as tensors. */
  async predict(source: Table, records: Table, signal: AbortSignal): Promise<Table> {
    const { program, classes, fromLogits } = this.#setup;
    const slots = program.signature.outputs;
    const widths = slots.map(rowSize);
    const predictions = widths.map((width) => new Float32Array(source.numRows * width));
    await this.#eachBatch(records, source.numRows, signal, ({ rows, outputs }, start) => {
      for (const [index, width] of widths.entries()) {
        predictions[index].set(outputs[index].subarray(0, rows * width), start * width);
      }
    });
    if (classes) return withColumns(source, predictionColumns(classes, predictions[0], widths[0], fromLogits));
    const children = predictions.map(
      (values, index): Data => (widths[index] === 1 ? numberData(values) : tensorData(values, widths[index])),
    );
    if (slots.length === 1) return withColumns(source, [['prediction', children[0]]]);
    const type = new Struct(slots.map(({ name }, index) => new Field(name, children[index].type, true)));
    return withColumns(source, [['prediction', makeData({ type, length: source.numRows, nullCount: 0, children })]]);
  }

  async dispose(): Promise<void> {
    await this.#runner.dispose();
    this.#workspace.dispose();
  }

  async #eachBatch(
    records: Table,
    total: number,
    signal: AbortSignal,
    use: (batch: ScoredBatch, start: number) => void,
  ): Promise<void> {
    const { feed, batchSize, meanSteps } = this.#setup;
    const { labels, groups, copier } = this.#targets;
    const turns = new EventLoopTurns(signal);
    const cursor = cursorOver(records, feed);
    try {
      for (let start = 0; start < total; start += batchSize) {
        const rows = Math.min(batchSize, total - start);
        cursor.read(start, rows, this.#targets, 0);
        copier?.copy(rows);
        weighSteps(feed.layout, labels, rows, meanSteps);
        use({ rows, labels, groups, ...(await this.#runner.run(rows)) }, start);
        if (turns.isDue) await turns.take();
      }
    } finally {
      cursor.close();
    }
  }
}
