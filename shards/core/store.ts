import type { Table } from 'apache-arrow';
import type { TaskContext } from '../../src/cluster/contract.ts';
import { concatTables } from '../arrow/concat.ts';
import { buffersOf } from '../arrow/size.ts';
import { tableBytes } from '../arrow/table.ts';
import { type Spill, spillTables } from './spill.ts';

interface Entry {
  /** Absent while the entry is only on disk. */
  pieces?: readonly Table[];
  /** Entries never change, so a file is written once however often the entry is evicted. */
  spill?: Spill;
  readonly bytes: number;
  pins: number;
}

export interface Pin {
  readonly table: Table;
  unpin(): void;
}

/**
 * An executor's partitions. Over the budget, the least recently used ones that are not pinned spill to disk. An entry
 * is one table, or the pieces into which a shuffle has split one.
 */
export class PartitionStore {
  readonly budget: number;
  readonly #entries = new Map<string, Entry>();
  /** In order of last use. */
  readonly #resident = new Set<Entry>();
  /** How many resident entries use each buffer. A derived table shares the columns that it did not change. */
  readonly #users = new Map<ArrayBufferLike, number>();
  #residentBytes = 0;

  constructor(budget: number) {
    this.budget = budget;
  }

  /** Partitions in memory, and what `reserve` has set aside. */
  get residentBytes(): number {
    return this.#residentBytes;
  }

  get size(): number {
    return this.#entries.size;
  }

  isResident(key: string): boolean {
    return this.#entries.get(key)?.pieces !== undefined;
  }

  /** The entries that were only on disk, and whose files are gone. Reading one fails until it is put again. */
  lostKeys(): string[] {
    return [...this.#entries].filter(([, { pieces, spill }]) => !pieces && !spill?.isIntact).map(([key]) => key);
  }

  /** Returns the table as stored: one chunk a column. */
  put(key: string, table: Table): Table {
    const whole = concatTables([table]);
    this.putPieces(key, [whole]);
    return whole;
  }

  putPieces(key: string, pieces: readonly Table[]): void {
    this.delete(key);
    const entry: Entry = { bytes: pieces.reduce((sum, piece) => sum + tableBytes(piece), 0), pins: 0 };
    this.#admit(entry, pieces);
    this.#entries.set(key, entry);
  }

  get(key: string): Table {
    const entry = this.#entry(key);
    if (this.#resident.delete(entry)) this.#resident.add(entry);
    if (entry.pieces !== undefined) return entry.pieces[0];
    this.#makeRoom(entry.bytes);
    const table = (entry.spill as Spill).read(0);
    this.#admit(entry, [table]);
    return table;
  }

  /** Reads one piece without loading the others from disk. */
  piece(key: string, index: number): Table {
    const { pieces, spill } = this.#entry(key);
    return pieces?.[index] ?? (spill as Spill).read(index);
  }

  pin(key: string): Pin {
    const table = this.get(key);
    const entry = this.#entry(key);
    entry.pins++;
    return { table, unpin: once(() => entry.pins--) };
  }

  /** Counts a caller's own buffers against the budget, until the returned function is called. */
  reserve(bytes: number): () => void {
    this.#makeRoom(bytes);
    this.#residentBytes += bytes;
    return once(() => {
      this.#residentBytes -= bytes;
    });
  }

  delete(key: string): void {
    const entry = this.#entries.get(key);
    if (entry === undefined) return;
    this.#entries.delete(key);
    this.#evict(entry);
    entry.spill?.remove();
  }

  #entry(key: string): Entry {
    const entry = this.#entries.get(key);
    if (entry === undefined) throw new Error(`Partition ${key} is not on this executor.`);
    return entry;
  }

  #admit(entry: Entry, pieces: readonly Table[]): void {
    this.#count(pieces, 1);
    try {
      this.#makeRoom(0);
    } catch (error) {
      this.#count(pieces, -1);
      throw error;
    }
    entry.pieces = pieces;
    this.#resident.add(entry);
  }

  #count(pieces: readonly Table[], change: 1 | -1): void {
    for (const buffer of new Set(pieces.flatMap(buffersOf))) {
      const before = this.#users.get(buffer) ?? 0;
      if (before === 0 || before + change === 0) this.#residentBytes += change * buffer.byteLength;
      if (before + change === 0) this.#users.delete(buffer);
      else this.#users.set(buffer, before + change);
    }
  }

  #makeRoom(bytes: number): void {
    for (const entry of this.#resident) {
      if (this.#residentBytes + bytes <= this.budget) return;
      if (entry.pins > 0) continue;
      if (!entry.spill?.isIntact) {
        entry.spill?.remove();
        entry.spill = spillTables(entry.pieces as Table[]);
      }
      this.#evict(entry);
    }
  }

  #evict(entry: Entry): void {
    if (this.#resident.delete(entry)) this.#count(entry.pieces as Table[], -1);
    entry.pieces = undefined;
  }
}

function once(action: () => void): () => void {
  let done = false;
  return () => {
    if (!done) action();
    done = true;
  };
}

let store: PartitionStore | undefined;

export function partitionsOn(context: Pick<TaskContext, 'self'>): PartitionStore {
  store ??= new PartitionStore(context.self.memoryBytes);
  return store;
}
