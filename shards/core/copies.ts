import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { ExecutorLostError } from '../../src/cluster/errors.ts';
import { isDataLoss } from '../../src/cluster/failure.ts';
import { type PartitionRef, partitionKey } from './contract.ts';
import { homeOf } from './placement.ts';
import type * as storeTasks from './tasks.ts';

const holdingsByDriver = new WeakMap<Driver, Set<PartitionCopies>>();

/** The holdings that have partitions on this driver's executors. */
function holdingsOf(driver: Driver): Set<PartitionCopies> {
  const known = holdingsByDriver.get(driver);
  if (known !== undefined) return known;
  const all = new Set<PartitionCopies>();
  holdingsByDriver.set(driver, all);
  driver.onLeaving(async (executorId) => {
    for (const holdings of [...all]) await holdings.handOver(executorId);
  });
  driver.onDataLoss(() => takeStock(driver));
  return all;
}

/** Asks the executors which spilled partitions have lost their files, so that those are rebuilt when next needed. */
export async function takeStock(driver: Driver): Promise<void> {
  const all = holdingsOf(driver);
  const holders = new Set([...all].flatMap((holdings) => holdings.liveHolders));
  // An executor that cannot answer is a loss of its own.
  await Promise.allSettled(
    [...holders].map(async (holder) => {
      const keys = new Set(await driver.tasks<typeof storeTasks>('shards').call(holder, 'lostPartitions', undefined));
      if (keys.size > 0) for (const holdings of all) holdings.markLost(holder, keys);
    }),
  );
}

/** Which executors hold a copy of each partition of one lineage node. */
export class PartitionCopies {
  readonly #driver: Driver;
  readonly #id: string;
  readonly #canMove: boolean;
  readonly #tasks: TaskCaller<typeof storeTasks>;
  /** For each partition, the preferred holder first. Older copies stay while a task may still be reading them. */
  readonly #holders: number[][];
  /** By partition, the holders whose copies are gone. They stay listed, since they have an entry to drop. */
  readonly #lost = new Map<number, Set<number>>();
  /** Spares `trim`, which follows every read, a pass over all partitions. */
  #hasSpareCopies = false;

  constructor(driver: Driver, id: string, partitions: number, canMove: boolean) {
    this.#canMove = canMove;
    this.#driver = driver;
    this.#id = id;
    this.#tasks = driver.tasks('shards');
    this.#holders = Array.from({ length: partitions }, () => []);
  }

  get liveHolders(): number[] {
    return [...new Set(this.#holders.flat())].filter((holder) => this.#driver.isAlive(holder));
  }

  markLost(holder: number, keys: ReadonlySet<string>): void {
    for (const partition of this.#holders.keys()) {
      if (!keys.has(partitionKey(this.#id, partition))) continue;
      this.#lost.set(partition, (this.#lost.get(partition) ?? new Set<number>()).add(holder));
    }
  }

  isHeld(partition: number): boolean {
    return this.#holders[partition].some((holder) => this.#isSound(partition, holder));
  }

  /** When every copy is gone this names one of the holders, so that using the result reports the loss. */
  ref(partition: number): PartitionRef {
    const holders = this.#holders[partition];
    const holder = holders.find((id) => this.#isSound(partition, id)) ?? holders[0];
    return { key: partitionKey(this.#id, partition), partition, holder };
  }

  add(partition: number, executorId: number): void {
    this.#holders[partition] = [executorId, ...this.#holders[partition].filter((id) => id !== executorId)];
    this.#lost.get(partition)?.delete(executorId);
    this.#hasSpareCopies ||= this.#holders[partition].length > 1;
    holdingsOf(this.#driver).add(this);
  }

  async copy(partition: number, executorId: number, options?: CallOptions): Promise<void> {
    if (!this.#holders[partition].includes(executorId) || !this.#isSound(partition, executorId)) {
      await this.#tasks.call(executorId, 'copyPartition', this.ref(partition), options);
    }
    this.add(partition, executorId);
  }

  async handOver(leaverId: number): Promise<void> {
    if (!this.#canMove) return;
    for (let partition = 0; partition < this.#holders.length; partition++) {
      const { members } = this.#driver;
      if (members.length === 0 || this.ref(partition).holder !== leaverId) continue;
      try {
        await this.copy(partition, homeOf(partition, members).id);
      } catch (error) {
        // What could not be handed over is rebuilt from lineage. A partition may also have been freed meanwhile.
        const isLoss = error instanceof ExecutorLostError || isDataLoss(error);
        if (!isLoss && this.#holders[partition].length > 0) throw error;
      }
    }
  }

  /** Frees every copy but the one in use. */
  async trim(): Promise<void> {
    if (!this.#hasSpareCopies) return;
    this.#hasSpareCopies = false;
    await this.#drop((partition, holder) => holder !== this.ref(partition).holder);
  }

  free(): Promise<void> {
    holdingsOf(this.#driver).delete(this);
    return this.#drop(() => true);
  }

  #isSound(partition: number, holder: number): boolean {
    return this.#driver.isAlive(holder) && !this.#lost.get(partition)?.has(holder);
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
