/** The calls into Linux that shared memory needs. Addresses are numbers, since user space has fewer than 53 bits. */
import koffi from 'koffi';

const library = koffi.load(null);
const memfdCreate = library.func('int memfd_create(const char *, uint32_t)');
const mmap = library.func('intptr_t mmap(intptr_t, size_t, int, int, int, int64_t)');
const munmap = library.func('int munmap(intptr_t, size_t)');
const madvise = library.func('int madvise(intptr_t, size_t, int)');
const syscall = library.func('long syscall(long, intptr_t, int, int, const void *)');

const CLOSE_ON_EXEC = 1;
const READ_WRITE = 3;
const MAP = { shared: 0x1, private: 0x2, fixed: 0x10, anonymous: 0x20, noReserve: 0x4000 };
const HUGE_PAGES = 14;
const FUTEX = { call: process.arch === 'x64' ? 202 : 98, wait: 0, wake: 1 };
const EVERYONE = 2 ** 31 - 1;

export interface Mapping {
  readonly address: number;
  readonly bytes: number;
}

function checked(result: number, call: string): number {
  if (result !== -1) return result;
  const code = koffi.errno();
  const name = Object.entries(koffi.os.errno).find(([, value]) => value === code)?.[0] ?? `error ${code}`;
  throw new Error(`Memory cannot be shared between executors: ${call} failed with ${name}.`);
}

/** The descriptor of an empty file that lives in memory, and goes with its last descriptor or mapping. */
export function createMemoryFile(name: string): number {
  return checked(memfdCreate(name, CLOSE_ON_EXEC), 'memfd_create');
}

export function mapFile(descriptor: number, offset: number, bytes: number): Mapping {
  const address = checked(mmap(0, bytes, READ_WRITE, MAP.shared, descriptor, offset), `mmap of ${bytes} bytes`);
  madvise(address, bytes, HUGE_PAGES);
  return { address, bytes };
}

/** Puts private zeros in the file's place, which take no memory until they are written. */
export function mapZerosOver({ address, bytes }: Mapping): void {
  checked(mmap(address, bytes, READ_WRITE, MAP.private | MAP.fixed | MAP.anonymous | MAP.noReserve, -1, 0), 'mmap');
}

export function unmap({ address, bytes }: Mapping): void {
  munmap(address, bytes);
}

export function bufferOf({ address, bytes }: Mapping): ArrayBuffer {
  return koffi.view(BigInt(address), bytes);
}

export function addressOf(word: Int32Array): number {
  return Number(koffi.address(word));
}

/** Sleeps while the word at `address` holds `value`, for at most `timeout`: seconds and nanoseconds. */
export function futexWait(address: number, value: number, timeout: BigInt64Array): void {
  syscall(FUTEX.call, address, FUTEX.wait, value, timeout);
}

export function futexWakeAll(address: number): void {
  syscall(FUTEX.call, address, FUTEX.wake, EVERYONE, null);
}
