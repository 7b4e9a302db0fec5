import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { ExecutorLostError } from '../../src/cluster/errors.ts';
import { type PartitionRef, partitionKey } from './contract.ts';
import { homeOf } from './placement.ts';
import type * as storeTasks from './tasks.ts';

const holdingsByDriver = new WeakMap<Driver, Set<Holdings>>();

/** The holdings that have partitions on this driver's executors, which a leaving executor must hand over. */
function holdingsOf(driver: Driver): Set<Holdings> {
  const known = holdingsByDriver.get(driver);
  if (known !== undefined) return known;
  const all = new Set<Holdings>();
  holdingsByDriver.set(driver, all);
  driver.onLeaving(async (executorId) => {
    for (const holdings of [...all]) await holdings.handOver(executorId);
  });
  return all;
}

/** Which executors hold a copy of each partition of one lineage node. */
export class Holdings {
  readonly #driver: Driver;
  readonly #id: string;
  readonly #canMove: boolean;
  readonly #tasks: TaskCaller<typeof storeTasks>;
  /** For each partition, the preferred holder first. Older copies stay while a task may still be reading them. */
  readonly #holders: number[][];

  constructor(driver: Driver, id: string, partitions: number, canMove: boolean) {
    this.#canMove = canMove;
    this.#driver = driver;
    this.#id = id;
    this.#tasks = driver.tasks('shards');
    this.#holders = Array.from({ length: partitions }, () => []);
  }

  isHeld(partition: number): boolean {
    return this.#holders[partition].some((holder) => this.#driver.isAlive(holder));
  }

  /** When every holder has died this names one of them, so that using the result reports the loss. */
  ref(partition: number): PartitionRef {
    const holders = this.#holders[partition];
    const holder = holders.find((id) => this.#driver.isAlive(id)) ?? holders[0];
    return { key: partitionKey(this.#id, partition), partition, holder };
  }

  add(partition: number, executorId: number): void {
    this.#holders[partition] = [executorId, ...this.#holders[partition].filter((id) => id !== executorId)];
    if (this.#canMove) holdingsOf(this.#driver).add(this);
  }

  async copy(partition: number, executorId: number, options?: CallOptions): Promise<void> {
    if (!this.#holders[partition].includes(executorId) || !this.#driver.isAlive(executorId)) {
      await this.#tasks.call(executorId, 'copyPartition', this.ref(partition), options);
    }
    this.add(partition, executorId);
  }

  async handOver(leaverId: number): Promise<void> {
    for (let partition = 0; partition < this.#holders.length; partition++) {
      const { members } = this.#driver;
      if (members.length === 0 || this.ref(partition).holder !== leaverId) continue;
      try {
        await this.copy(partition, homeOf(partition, members).id);
      } catch (error) {
        // What could not be handed over is rebuilt from lineage. A partition may also have been freed meanwhile.
        if (!(error instanceof ExecutorLostError) && this.#holders[partition].length > 0) throw error;
      }
    }
  }

  /** Frees every copy but the one in use. */
  trim(): Promise<void> {
    return this.#drop((partition, holder) => holder !== this.ref(partition).holder);
  }

  free(): Promise<void> {
    holdingsOf(this.#driver).delete(this);
    return this.#drop(() => true);
  }

  async #drop(isUnwanted: (partition: number, holder: number) => boolean): Promise<void> {
    const keys = new Map<number, string[]>();
    for (const [partition, holders] of this.#holders.entries()) {
      const unwanted = holders.filter((holder) => isUnwanted(partition, holder));
      this.#holders[partition] = holders.filter((holder) => !unwanted.includes(holder));
      for (const holder of unwanted.filter((id) => this.#driver.isAlive(id))) {
        if (!keys.has(holder)) keys.set(holder, []);
        keys.get(holder)?.push(partitionKey(this.#id, partition));
      }
    }
    // An executor that cannot answer has lost the partitions anyway.
    await Promise.allSettled([...keys].map(async ([holder, list]) => this.#tasks.call(holder, 'dropPartitions', list)));
  }
}
