import { randomUUID } from 'node:crypto';
import type { Driver, Member, TaskCaller } from '../cluster/contract.ts';
import { stateSlots } from '../optim/updater.ts';
import { LocalSnapshots } from './local-snapshots.ts';
import type {
  Block,
  BlockReport,
  PieceBounds,
  ReplicaDescription,
  ReplicaStart,
  StepsLogged,
  TrainingSetup,
  WeightState,
} from './protocol.ts';
import type * as trainingTasks from './tasks.ts';
import { fetchStretches, type Shipment, sendStretches, stretchesOfState, stretchesOfValues } from './transfer.ts';

/** The driver's side of one set of replicas, from their opening until any of them is lost. */
export class RemoteReplicas {
  /** The handle under which executors keep the replicas. */
  readonly session = randomUUID();
  readonly executors: readonly Member[];
  readonly ids: readonly number[];
  /** In rank order. Set by `open`. */
  descriptions: readonly ReplicaDescription[] = [];
  /** The steps in all the blocks that the replicas have finished. */
  steps = 0;
  readonly #tasks: TaskCaller<typeof trainingTasks>;
  readonly #setup: TrainingSetup;

  constructor(driver: Driver, executors: readonly Member[], setup: TrainingSetup) {
    this.executors = [...executors];
    this.ids = executors.map(({ id }) => id);
    this.#tasks = driver.tasks('training');
    this.#setup = setup;
  }

  /** An executor without enough memory refuses before any weight is sent. Returns the seconds spent sending weights. */
  async open(weights: readonly WeightState[], options: Pick<ReplicaStart, 'keepsWholeTables'> = {}): Promise<number> {
    const { session, executors, ids: executorIds } = this;
    const extras = weights.map((weight) => Object.keys(weight.extras));
    this.descriptions = await this.#tasks.callAll(executorIds, 'open', (rank) => ({
      session,
      start: { ...options, setup: this.#setup, executorIds, rank, host: executors[rank].host, extras },
      threads: executors[rank].threads,
    }));
    const started = performance.now();
    const slots = stateSlots(this.#setup.optimizer);
    const slotsOf = (weight: number): number => Math.min(weights[weight].optimizerState.length, slots);
    const shipments = this.descriptions.map(({ leads, pieces }, rank) => ({
      executorId: executorIds[rank],
      stretches: [
        ...(leads ? stretchesOfValues(this.#setup.program.signature) : []),
        ...pieces.flatMap((piece) => stretchesOfState(piece, slotsOf(piece.weight), extras[piece.weight])),
      ],
    }));
    await sendStretches(weights, shipments, ({ executorId, stretches }, values) =>
      this.#tasks.call(executorId, 'write', { session, stretches, values }),
    );
    return (performance.now() - started) / 1000;
  }

  async run(block: Block): Promise<BlockReport[]> {
    const [{ session }, channel] = [this, randomUUID()];
    const reports = await this.#tasks.callAll(this.ids, 'run', () => ({ session, block, channel }));
    this.steps += reports[0].steps;
    return reports;
  }

  /** What each of these executors knows of the ranks' progress. */
  logs(executorIds: readonly number[]): Promise<StepsLogged[][]> {
    return this.#tasks.callAll(executorIds, 'logs', () => ({ session: this.session }));
  }

  /** `previous`, updated with the current values. `readers` names the executor to ask for each rank's slice. */
  fetch(previous: readonly WeightState[], readers: readonly number[] = this.ids): Promise<WeightState[]> {
    return fetchStretches(previous, this.#wholeState(previous, readers), ({ executorId, stretches }) =>
      this.#tasks.call(executorId, 'read', { session: this.session, stretches }),
    );
  }

  /** The snapshots outlive the replicas, until the caller closes them. */
  localSnapshots(weights: readonly WeightState[]): LocalSnapshots {
    return new LocalSnapshots(this.#wholeState(weights, this.ids), ({ executorId, stretches }, file) =>
      this.#tasks.call(executorId, 'writeSnapshot', { session: this.session, stretches, file }),
    );
  }

  #wholeState(previous: readonly WeightState[], readers: readonly number[]): Shipment[] {
    const { optimizer, program } = this.#setup;
    const slots = stateSlots(optimizer);
    const everything = (piece: PieceBounds): Shipment['stretches'] => [
      { ...piece, array: 'values' },
      ...stretchesOfState(piece, slots, Object.keys(previous[piece.weight].extras)),
    ];
    const statistics = stretchesOfValues(program.signature).filter(
      ({ weight }) => program.signature.weights[weight].role === 'state',
    );
    return this.descriptions.map(({ pieces }, rank) => ({
      executorId: readers[rank],
      stretches: [
        ...pieces.filter(({ slice }) => slice === rank).flatMap(everything),
        ...(rank === 0 ? statistics : []),
      ],
    }));
  }

  /** With `keepValues`, views of the weights that a user's function still holds stay readable. */
  async close(options: { readonly keepValues?: boolean } = {}): Promise<void> {
    // A lost executor has nothing left to free.
    await Promise.allSettled(
      this.ids.map((id) => this.#tasks.call(id, 'close', { ...options, session: this.session })),
    );
  }
}
