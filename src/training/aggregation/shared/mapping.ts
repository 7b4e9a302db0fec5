/** Files that live in memory, and their mappings into this process. */
import koffi from 'koffi';
import {
  addressOf,
  COLLAPSE,
  HUGE_PAGE_BYTES,
  lastError,
  libc,
  PAGE_BYTES,
  PROTECTION,
} from '../../../backends/native/system/libc.ts';
import { roundUp } from '../../../backends/native/system/memory.ts';

const CLOSE_ON_EXEC = 1;
const DONT_NEED = 4;
const MAP = { shared: 0x1, private: 0x2, fixed: 0x10, anonymous: 0x20, noReserve: 0x4000 };

export interface Mapping {
  readonly address: number;
  readonly bytes: number;
}

function checked(result: number, call: string): number {
  if (result !== -1) return result;
  throw new Error(`Memory cannot be shared between executors: ${call} failed with ${lastError()}.`);
}

/** Creates an empty in-memory file, which is freed with its last descriptor or mapping. Returns the descriptor. */
export function createMemoryFile(name: string): number {
  return checked(libc.memfdCreate(name, CLOSE_ON_EXEC), 'memfd_create');
}

export function mapFile(descriptor: number, offset: number, bytes: number): Mapping {
  // Huge pages need an aligned address, so a larger range is reserved and then trimmed.
  const call = `mmap of ${bytes} bytes`;
  const start = checked(
    libc.mmap(0, bytes + HUGE_PAGE_BYTES, PROTECTION.none, MAP.private | MAP.anonymous, -1, 0),
    call,
  );
  const address = roundUp(start, HUGE_PAGE_BYTES);
  if (address > start) libc.munmap(start, address - start);
  libc.munmap(address + bytes, start + HUGE_PAGE_BYTES - address);
  checked(libc.mmap(address, bytes, PROTECTION.readWrite, MAP.shared | MAP.fixed, descriptor, offset), call);
  return { address, bytes };
}

/**
 * Requests huge pages for a view that starts its mapping and will be used in full. Most systems give shared memory huge
 * pages only through MADV_COLLAPSE, which Linux before 6.1 ignores.
 */
export function useHugePages(view: Float32Array): void {
  const [address, pages] = [addressOf(view), Math.floor(view.byteLength / HUGE_PAGE_BYTES)];
  // The kernel skips a range that has no resident page, so one page of each is touched.
  const words = new Int32Array(view.buffer, view.byteOffset);
  for (let page = 0; page < pages; page++) Atomics.load(words, (page * HUGE_PAGE_BYTES) / 4);
  libc.madvise(address, pages * HUGE_PAGE_BYTES, COLLAPSE);
}

/** Evicts the pages under a view of a shared mapping from this process. The file keeps their contents. */
export function evictPages(view: Float32Array): void {
  const address = addressOf(view);
  const before = address % PAGE_BYTES;
  libc.madvise(address - before, before + view.byteLength, DONT_NEED);
}

/** Replaces the file mapping with private zero pages, which take no memory until they are written. */
export function mapZerosOver({ address, bytes }: Mapping): void {
  checked(
    libc.mmap(address, bytes, PROTECTION.readWrite, MAP.private | MAP.fixed | MAP.anonymous | MAP.noReserve, -1, 0),
    'mmap',
  );
}

export function unmap({ address, bytes }: Mapping): void {
  libc.munmap(address, bytes);
}

export function bufferOf({ address, bytes }: Mapping): ArrayBuffer {
  return koffi.view(BigInt(address), bytes);
}
