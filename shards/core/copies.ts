import type { CallOptions, Driver, TaskCaller } from '../../src/cluster/contract.ts';
import { ExecutorLostError } from '../../src/cluster/errors.ts';
import { isDataLoss } from '../../src/cluster/failure.ts';
import { type PartitionRef, partitionKey } from './contract.ts';
import { homeOf } from './placement.ts';
import type * as storeTasks from './tasks.ts';

const copiesByDriver = new WeakMap<Driver, Set<PartitionCopies>>();

/** The nodes that have partitions on this driver's executors. */
function copiesOn(driver: Driver): Set<PartitionCopies> {
  const known = copiesByDriver.get(driver);
  if (known !== undefined) return known;
  const all = new Set<PartitionCopies>();
  copiesByDriver.set(driver, all);
  driver.onLeaving(async (executorId) => {
    for (const copies of [...all]) await copies.handOver(executorId);
  });
  driver.onDataLoss(() => findLostPartitions(driver));
  return all;
}

/** Asks the executors which spilled partitions have lost their files, so that those are rebuilt when next needed. */
export async function findLostPartitions(driver: Driver): Promise<void> {
  const all = copiesOn(driver);
  const holders = new Set([...all].flatMap((copies) => copies.liveHolders));
  // An executor that does not answer is handled as a lost executor.
  await Promise.allSettled(
    [...holders].map(async (holder) => {
      const keys = new Set(await driver.tasks<typeof storeTasks>('shards').call(holder, 'lostPartitions', undefined));
      if (keys.size > 0) for (const copies of all) copies.markLost(holder, keys);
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
  /** By partition, the holders whose copies are lost. They stay in `#holders` until their entries are dropped. */
  readonly #lost = new Map<number, Set<number>>();
  /** Lets `trim`, which runs after every read, skip a pass over all partitions. */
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
    return this.#holders[partition].some((holder) => this.#isAvailable(partition, holder));
  }

  /** If every copy is lost, this still names a former holder, so that using the reference reports the loss. */
  ref(partition: number): PartitionRef {
    const holders = this.#holders[partition];
    const holder = holders.find((id) => this.#isAvailable(partition, id)) ?? holders[0];
    return { key: partitionKey(this.#id, partition), partition, holder };
  }

  add(partition: number, executorId: number): void {
    this.#holders[partition] = [executorId, ...this.#holders[partition].filter((id) => id !== executorId)];
    this.#lost.get(partition)?.delete(executorId);
    this.#hasSpareCopies ||= this.#holders[partition].length > 1;
    copiesOn(this.#driver).add(this);
  }

  async copy(partition: number, executorId: number, options?: CallOptions): Promise<void> {
    if (!this.#holders[partition].includes(executorId) || !this.#isAvailable(partition, executorId)) {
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
        // A partition that could not be handed over is rebuilt from lineage. It may also have been freed meanwhile.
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
    copiesOn(this.#driver).delete(this);
    return this.#drop(() => true);
  }

  #isAvailable(partition: number, holder: number): boolean {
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
