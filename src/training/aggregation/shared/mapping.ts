/** Files that live in memory, and their mappings into this process. */
import koffi from 'koffi';
import { HUGE_PAGES, lastError, libc, PROTECTION } from '../../../backends/native/system/libc.ts';

const CLOSE_ON_EXEC = 1;
const MAP = { shared: 0x1, private: 0x2, fixed: 0x10, anonymous: 0x20, noReserve: 0x4000 };

export interface Mapping {
  readonly address: number;
  readonly bytes: number;
}

function checked(result: number, call: string): number {
  if (result !== -1) return result;
  throw new Error(`Memory cannot be shared between executors: ${call} failed with ${lastError()}.`);
}

/** The descriptor of an empty file that lives in memory, and goes with its last descriptor or mapping. */
export function createMemoryFile(name: string): number {
  return checked(libc.memfdCreate(name, CLOSE_ON_EXEC), 'memfd_create');
}

export function mapFile(descriptor: number, offset: number, bytes: number): Mapping {
  const address = checked(
    libc.mmap(0, bytes, PROTECTION.readWrite, MAP.shared, descriptor, offset),
    `mmap of ${bytes} bytes`,
  );
  libc.madvise(address, bytes, HUGE_PAGES);
  return { address, bytes };
}

/** Puts private zeros in the file's place, which take no memory until they are written. */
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
