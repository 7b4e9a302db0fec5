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
import { fetchRanges, type Shipment, sendRanges, stateRanges, valueRanges } from './transfer.ts';

/** The driver's side of one set of replicas, from their opening until any of them is lost. */
export class RemoteReplicas {
  /** The handle under which executors keep the replicas. */
  readonly handle = randomUUID();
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

  /** Compiles and allocates the model. An executor without enough memory refuses here, before `load` sends it anything. */
  async open(weights: readonly WeightState[], options: Pick<ReplicaStart, 'keepsWholeTables'> = {}): Promise<void> {
    const { handle, executors, ids: executorIds } = this;
    const extras = weights.map((weight) => Object.keys(weight.extras));
    this.descriptions = await this.#tasks.callAll(executorIds, 'open', (rank) => ({
      handle,
      start: { ...options, setup: this.#setup, executorIds, rank, host: executors[rank].host, extras },
      threads: executors[rank].threads,
    }));
  }

  async load(weights: readonly WeightState[]): Promise<void> {
    const { handle, ids: executorIds } = this;
    const slots = stateSlots(this.#setup.optimizer);
    const slotsOf = (weight: number): number => Math.min(weights[weight].optimizerState.length, slots);
    const shipments = this.descriptions.map(({ leads, pieces }, rank) => ({
      executorId: executorIds[rank],
      ranges: [
        ...(leads ? valueRanges(this.#setup.program.signature) : []),
        ...pieces.flatMap((piece) =>
          stateRanges(piece, slotsOf(piece.weight), Object.keys(weights[piece.weight].extras)),
        ),
      ],
    }));
    await sendRanges(weights, shipments, ({ executorId, ranges }, values) =>
      this.#tasks.call(executorId, 'write', { handle, ranges, values }),
    );
  }

  async run(block: Block): Promise<BlockReport[]> {
    const [handle, channel] = [this.handle, randomUUID()];
    const reports = await this.#tasks.callAll(this.ids, 'run', () => ({ handle, block, channel }));
    this.steps += reports[0].steps;
    return reports;
  }

  /** What each of these executors knows of the ranks' progress. */
  logs(executorIds: readonly number[]): Promise<StepsLogged[][]> {
    return this.#tasks.callAll(executorIds, 'logs', () => ({ handle: this.handle }));
  }

  /** `previous`, updated with the current values. `readers` names the executor to ask for each rank's slice. */
  fetch(previous: readonly WeightState[], readers: readonly number[] = this.ids): Promise<WeightState[]> {
    return fetchRanges(previous, this.#wholeState(previous, readers), ({ executorId, ranges }) =>
      this.#tasks.call(executorId, 'read', { handle: this.handle, ranges }),
    );
  }

  /** The snapshots outlive the replicas, until the caller closes them. */
  localSnapshots(weights: readonly WeightState[]): LocalSnapshots {
    return new LocalSnapshots(this.#wholeState(weights, this.ids), ({ executorId, ranges }, file) =>
      this.#tasks.call(executorId, 'writeSnapshot', { handle: this.handle, ranges, file }),
    );
  }

  #wholeState(previous: readonly WeightState[], readers: readonly number[]): Shipment[] {
    const { optimizer, program } = this.#setup;
    const slots = stateSlots(optimizer);
    const everything = (piece: PieceBounds): Shipment['ranges'] => [
      { ...piece, array: 'values' },
      ...stateRanges(piece, slots, Object.keys(previous[piece.weight].extras)),
    ];
    const statistics = valueRanges(program.signature).filter(
      ({ weight }) => program.signature.weights[weight].role === 'state',
    );
    return this.descriptions.map(({ pieces }, rank) => ({
      executorId: readers[rank],
      ranges: [...pieces.filter(({ slice }) => slice === rank).flatMap(everything), ...(rank === 0 ? statistics : [])],
    }));
  }

  /** With `keepValues`, views of the weights that a user's function still holds stay readable. */
  async close(options: { readonly keepValues?: boolean } = {}): Promise<void> {
    // A lost executor has nothing left to free.
    await Promise.allSettled(this.ids.map((id) => this.#tasks.call(id, 'close', { ...options, handle: this.handle })));
  }
}
