/** The emulated processor's registers, and its way to the process's memory. */
import koffi from 'koffi';
import { addressOf } from '../../../../src/backends/native/system/libc.ts';

export type Step = () => void;

export const [RAX, RDX, RSP, RDI] = [0, 2, 4, 7];
export const CALLEE_SAVED = [3, 5, 12, 13, 14, 15];
/** Registers that no instruction can name: one for an operand from memory, and one that stays zero. */
export const [SPARE_SCALAR, NO_SCALAR] = [16, 17];
/** The low and the high half of each scalar register. */
export const halves = new Int32Array(2 * 18);
export const wholes = new BigInt64Array(halves.buffer);

export const LANES = 16;
/** The first lanes of two more such registers, for an operand from memory and for a result in the making. */
export const [SPARE_VECTOR, RESULT_VECTOR] = [32 * LANES, 33 * LANES];
export const ints = new Int32Array(34 * LANES);
export const floats = new Float32Array(ints.buffer);
export const doubles = new Float64Array(ints.buffer);
export const masks = new Uint16Array(8);

const DEFAULT_FLOAT_MODE = 0x1f80;
const [ZERO_OPERANDS, ZERO_RESULTS, STICKY_FLAGS] = [0x40, 0x8000, 0x3f];

export const cpu = {
  floatMode: DEFAULT_FLOAT_MODE,
  zeroesOperands: false,
  zeroesResults: false,
  /** Only comparisons are followed. After arithmetic the flags count as unknown, and to read them is an error. */
  flags: undefined as { isEqual: boolean; isLess: boolean; isBelow: boolean } | undefined,
};

export function setFloatMode(mode: number): void {
  if ((mode & ~(ZERO_OPERANDS | ZERO_RESULTS | STICKY_FLAGS)) !== DEFAULT_FLOAT_MODE) {
    throw new Error(`The emulator cannot run with MXCSR at 0x${mode.toString(16)}.`);
  }
  cpu.floatMode = mode;
  cpu.zeroesOperands = (mode & ZERO_OPERANDS) !== 0;
  cpu.zeroesResults = (mode & ZERO_RESULTS) !== 0;
}

/** Exact for every address. */
export const integerIn = (scalar: number): number => halves[2 * scalar + 1] * 2 ** 32 + (halves[2 * scalar] >>> 0);

export function setInteger(scalar: number, value: number): void {
  halves[2 * scalar] = value;
  halves[2 * scalar + 1] = Math.floor(value / 2 ** 32);
}

const stack = new Uint8Array(8 * 2 ** 20);

/** Registers start with rubbish, as real ones do. */
export function reset(): void {
  ints.fill(0x7fdead00);
  masks.fill(0x5a5a);
  for (let scalar = 0; scalar < 16; scalar++) setInteger(scalar, 0xdead00000000 + scalar);
  setInteger(RSP, addressOf(stack) + stack.length);
  setFloatMode(DEFAULT_FLOAT_MODE);
  cpu.flags = undefined;
}

export const bytesAt = (address: number, length: number): Uint8Array =>
  new Uint8Array(koffi.view(BigInt(address), length));

// A view costs far more than an access, so each spans a whole window, mapped or not. Only touching a byte can fault.
const WINDOW_BYTES = 2 ** 24;
const windows = new Map<number, DataView>();

/** Finds addresses, and remembers the last window, since one instruction tends to stay in it. */
export class Cursor {
  view: DataView = new DataView(new ArrayBuffer(0));
  #start = -Infinity;

  /** Gives the place of the address in `view`, which reaches at least a vector further. */
  seek(address: number): number {
    const place = address - this.#start;
    if (place >= 0 && place < WINDOW_BYTES) return place | 0;
    if (!(address >= 2 ** 16 && address < 2 ** 47))
      throw new Error(`Code touched the address 0x${address.toString(16)}.`);
    const window = Math.floor(address / WINDOW_BYTES);
    // A view cannot start at the null pointer.
    this.#start = Math.max(window * WINDOW_BYTES, 2 ** 16);
    this.view = windows.get(window) ?? new DataView(koffi.view(BigInt(this.#start), WINDOW_BYTES + 4 * LANES));
    windows.set(window, this.view);
    return (address - this.#start) | 0;
  }
}

/** An operand in memory. */
export class Memory extends Cursor {
  readonly kind = 'memory';
  readonly bytes: number;
  readonly base: number;
  readonly index: number;
  readonly displacement: number;
  /** For a gather, the first lane of the register that holds the offsets. */
  readonly offsets: number | undefined;

  constructor(parts: Pick<Memory, 'bytes' | 'base' | 'index' | 'displacement' | 'offsets'>) {
    super();
    this.bytes = parts.bytes;
    this.base = parts.base;
    this.index = parts.index;
    this.displacement = parts.displacement;
    this.offsets = parts.offsets;
  }

  address(): number {
    return integerIn(this.base) + integerIn(this.index) + this.displacement;
  }

  locate(): number {
    return this.seek(this.address());
  }
}
