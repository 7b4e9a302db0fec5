import type { SparseGradient } from '../backends/contract.ts';
import type { TaskContext } from '../cluster/contract.ts';
import type { Optimizer, RateContext } from '../optim/optimizer.ts';
import { resolveOptimizer } from '../optim/resolve.ts';
import type { Contribution } from './aggregation/exchange.ts';
import type { Lockstep } from './lockstep.ts';
import type { Replica } from './replica.ts';
import { Stopwatch } from './stopwatch.ts';
import { EventLoopTurns } from './turns.ts';

export interface Batch {
  /** The steps and epochs completed before this batch. */
  readonly iteration: number;
  readonly epoch: number;
  /** Rows on all ranks, and on this one. */
  readonly rows: number;
  readonly localRows: number;
}

/** This rank's part of a batch's loss and gradient. The ranks' parts add up to the batch's mean. */
export interface BatchGradients {
  readonly loss: number;
  /** By weight name. Change them in place to change the update. */
  readonly gradients: Readonly<Record<string, Float32Array>>;
  /** The same for embedding tables, as ids and one row for each. */
  readonly tables: Readonly<Record<string, SparseGradient>>;
}

/** The estimator's compiled step, as separate calls. */
export interface Trainer {
  /** The batches that `fit` would take, up to the end of the epoch. Call it again for the next epoch. */
  batches(): AsyncIterable<Batch>;
  gradients(batch: Batch): Promise<BatchGradients>;
  /** On every rank: adds up the ranks' last gradients, clips them and steps the optimizer. Returns the batch's loss. */
  update(options?: { readonly learningRate?: number }): Promise<number>;
  /** The weights, by name, only for reading: executors on one host share them. */
  readonly weights: Readonly<Record<string, Float32Array>>;
}

/** A loop's position in training: the steps and epochs completed, and the offset in the epoch's rows. */
export interface LoopPosition {
  iteration: number;
  epoch: number;
  place: number;
}

export interface TrainerStart {
  readonly position: LoopPosition;
  readonly history: Pick<RateContext, 'validations' | 'higherIsBetter' | 'epochLosses'>;
}

export class ReplicaTrainer implements Trainer {
  readonly position: LoopPosition;
  readonly weights: Readonly<Record<string, Float32Array>>;
  readonly #replica: Replica;
  readonly #lockstep: Lockstep;
  readonly #context: TaskContext;
  readonly #history: TrainerStart['history'];
  readonly #optimizer: Optimizer;
  readonly #watch = new Stopwatch();
  readonly #turns: EventLoopTurns;
  #hasEnded = false;
  #current: { batch: Batch; from: number } | undefined;
  #computed: { batch: Batch; contribution: Contribution } | undefined;

  constructor(replica: Replica, lockstep: Lockstep, context: TaskContext, { position, history }: TrainerStart) {
    this.position = position;
    this.#replica = replica;
    this.#lockstep = lockstep;
    this.#context = context;
    this.#turns = new EventLoopTurns(context.signal);
    this.#history = history;
    this.#optimizer = resolveOptimizer(replica.setup.optimizer);
    this.weights = this.#viewsOf(replica.exchange.weights, () => true);
  }

  async *batches(): AsyncIterable<Batch> {
    const { batches, setup } = this.#replica;
    const { position } = this;
    const { epoch } = position;
    this.#refuseIfEnded();
    await batches.enter(this.#context, epoch);
    while (position.epoch === epoch) {
      const from = position.place;
      const rows = Math.min(setup.batchSize, batches.rows - from);
      const batch = { iteration: position.iteration, epoch, rows, localRows: batches.select(from, from + rows) };
      position.place = (from + rows) % batches.rows;
      if (position.place === 0) position.epoch++;
      this.#current = { batch, from };
      yield batch;
    }
  }

  async gradients(batch: Batch): Promise<BatchGradients> {
    if (!this.#current || batch !== this.#current.batch) {
      throw new Error('trainer.gradients takes the batch that trainer.batches() gave last.');
    }
    if (this.#turns.isDue) await this.#turns.take();
    this.#refuseIfEnded();
    const { batches, local, exchange, setup } = this.#replica;
    const rows = batches.select(this.#current.from, this.#current.from + batch.rows);
    const contribution = await local.compute({
      rows,
      totalRows: batch.rows,
      iteration: this.position.iteration,
      watch: this.#watch,
    });
    this.#computed = { batch, contribution };
    const tables = setup.program.signature.weights.filter(({ role }) => role === 'sparse');
    return {
      loss: contribution.objective,
      gradients: this.#viewsOf(exchange.gradients, (role) => role === 'dense'),
      tables: Object.fromEntries(tables.map(({ name }, table) => [name, contribution.sparse[table]])),
    };
  }

  async update({ learningRate }: { readonly learningRate?: number } = {}): Promise<number> {
    if (!this.#computed) throw new Error('trainer.update needs new gradients. Await trainer.gradients(batch) first.');
    if (learningRate !== undefined && !(learningRate >= 0 && learningRate < Infinity)) {
      throw new RangeError(`trainer.update: learningRate must be a number of at least 0, but is ${learningRate}.`);
    }
    const { batch, contribution } = this.#computed;
    this.#computed = undefined;
    const replica = this.#replica;
    const { iteration } = this.position;
    const rate =
      learningRate ??
      this.#optimizer.rateAt({ ...this.#history, iteration, epoch: batch.epoch, batchSize: replica.setup.batchSize });
    return this.#lockstep.together(`called update at the learning rate ${rate}`, async (group) => {
      this.#refuseIfEnded();
      await replica.exchange.collect(group, contribution);
      const { loss } = replica.exchange;
      if (!Number.isFinite(loss)) {
        throw new Error(
          `The loss became ${loss} at step ${iteration + 1}. Lower the learning rate, set \`clipNorm\`, or scale the features.`,
        );
      }
      await replica.update.apply({ group, iteration, rate, measureNorm: false, watch: this.#watch });
      this.position.iteration++;
      return loss;
    });
  }

  /** The user's function may keep running after its call has failed, when the replica's kernels have been freed. */
  end(): void {
    this.#hasEnded = true;
  }

  #refuseIfEnded(): void {
    this.#context.signal.throwIfAborted();
    if (this.#hasEnded)
      throw new Error('A trainer can be used only until its cluster.run returns. Await each of its calls.');
  }

  #viewsOf(flat: Float32Array, includes: (role: string) => boolean): Record<string, Float32Array> {
    const slots = this.#replica.setup.program.signature.weights.filter(({ role }) => includes(role));
    return Object.fromEntries(slots.map(({ name, offset, size }) => [name, flat.subarray(offset, offset + size)]));
  }
}
