/**
 * The C library calls that the native back end needs, and that executors use to share memory. Addresses fit in numbers,
 * since user space has 47 bits.
 */
import koffi from 'koffi';

const library = koffi.load(null);

export const libc = {
  mmap: library.func('intptr_t mmap(intptr_t, size_t, int, int, int, intptr_t)') as (...values: number[]) => number,
  munmap: library.func('int munmap(intptr_t, size_t)') as (address: number, bytes: number) => number,
  mprotect: library.func('int mprotect(intptr_t, size_t, int)') as (...values: number[]) => number,
  madvise: library.func('int madvise(intptr_t, size_t, int)') as (...values: number[]) => number,
  memfdCreate: library.func('int memfd_create(const char *, uint32_t)') as (name: string, flags: number) => number,
  syscall: library.func('long syscall(long, intptr_t, int, int, const void *)') as (
    call: number,
    address: number,
    operation: number,
    value: number,
    timeout: BigInt64Array | null,
  ) => number,
  pthreadCreate: library.func('int pthread_create(void *, void *, intptr_t, intptr_t)') as (
    thread: BigUint64Array,
    attributes: null,
    start: number,
    argument: number,
  ) => number,
  pthreadJoin: library.func('int pthread_join(uint64_t, void *)') as (thread: bigint, result: null) => number,
};

export const PAGE_BYTES = 4096;
export const HUGE_PAGE_BYTES = 2 ** 21;
/** Advice to `madvise`: use huge pages from now on, and collapse existing pages into huge pages at once. */
export const HUGE_PAGES = 14;
export const COLLAPSE = 25;
export const PROTECTION = { none: 0, readWrite: 3, readExecute: 5 };

/** The name of the last call's error, such as ENOMEM. */
export function lastError(code: number = koffi.errno()): string {
  return Object.entries(koffi.os.errno).find(([, value]) => value === code)?.[0] ?? `error ${code}`;
}

const starts = new WeakMap<ArrayBufferLike, number>();

export function addressOf(view: ArrayBufferView): number {
  // Reading `buffer` moves a small array off V8's heap, where the garbage collector could relocate it.
  const { buffer } = view;
  let start = starts.get(buffer);
  if (start === undefined) {
    start = Number(koffi.address(buffer));
    starts.set(buffer, start);
  }
  return start + view.byteOffset;
}

const ENTRY = koffi.proto('void', ['intptr_t']);

export function functionAt(address: number): (argument: number) => void {
  return koffi.decode(BigInt(address), ENTRY);
}
