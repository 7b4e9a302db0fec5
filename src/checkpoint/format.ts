/**
 * A checkpoint is one file. Every version starts with "shardfit" and its version, and ends with the SHA-256 of all
 * before it, so that damage can be told from a newer format. What lies between is the length of the
 * header, the header, and then the arrays of each weight in the header's order. Numbers are little-endian.
 */
import { createHash } from 'node:crypto';
import { concurrently, type OpenFile, open } from '../storage/index.ts';
import { type ReadableFloats, scratchAllocator, type WritableFloats } from '../storage/scratch.ts';
import { decodeHeader, encodeHeader } from './header.ts';

export interface CheckpointWeight {
  readonly name: string;
  readonly shape: readonly number[];
  readonly values: Float32Array;
  readonly optimizerState: readonly ReadableFloats[];
  /** Further arrays, such as a moving average or a pruning mask. */
  readonly extras: Readonly<Record<string, Float32Array>>;
}

export interface Checkpoint<State = unknown> {
  readonly iteration: number;
  readonly weights: readonly CheckpointWeight[];
  /** JSON, in which NaN and the infinities survive. */
  readonly state: State;
}

export class DamagedCheckpointError extends Error {
  override readonly name = 'DamagedCheckpointError';

  constructor(path: string, fault: string) {
    super(`The checkpoint ${path} is damaged: ${fault}.`);
  }
}

/** Each array stands as its length. */
interface Header {
  iteration: number;
  state: unknown;
  weights: {
    name: string;
    shape: readonly number[];
    values: number;
    optimizerState: number[];
    extras: [string, number][];
  }[];
}

const MAGIC = 'shardfit';
const VERSION = 2;
const PREFIX_BYTES = 16;
const DIGEST_BYTES = 32;
// Short enough that hashing a piece does not hold up the event loop.
const PIECE_BYTES = 2 ** 22;

/** The bounds of each piece of an array. */
function piecesOf({ length }: ReadableFloats): [start: number, end: number][] {
  const each = PIECE_BYTES / 4;
  return Array.from({ length: Math.ceil(length / each) }, (_, piece) => [
    piece * each,
    Math.min(length, (piece + 1) * each),
  ]);
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

function arraysOf<Values, State>(
  weights: readonly { values: Values; optimizerState: readonly State[]; extras: Readonly<Record<string, Values>> }[],
): (Values | State)[] {
  return weights.flatMap(({ values, optimizerState, extras }) => [values, ...optimizerState, ...Object.values(extras)]);
}

/** The bytes of the file, a piece at a time, with no copy of what is in memory. */
export function* encodeCheckpoint({ iteration, weights, state }: Checkpoint): Generator<Uint8Array> {
  const header: Header = {
    iteration,
    state,
    weights: weights.map(({ name, shape, values, optimizerState, extras }) => ({
      name,
      shape,
      values: values.length,
      optimizerState: optimizerState.map(({ length }) => length),
      extras: Object.entries(extras).map(([key, { length }]) => [key, length]),
    })),
  };
  const headerParts = encodeHeader(header);
  const headerBytes = headerParts.reduce((total, { length }) => total + length, 0);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.write(MAGIC);
  prefix.writeUInt32LE(VERSION, 8);
  prefix.writeUInt32LE(headerBytes, 12);
  const head = Buffer.concat([prefix, ...headerParts]);
  const hash = createHash('sha256').update(head);
  yield head;
  for (const array of arraysOf(weights)) {
    for (const bounds of piecesOf(array)) {
      const piece = bytesOf(array.subarray(...bounds));
      hash.update(piece);
      yield piece;
    }
  }
  yield hash.digest();
}

/** Checks the whole file before anything in it is believed, and gives the length of its header. */
async function verify(file: OpenFile, path: string): Promise<number> {
  const { size } = file;
  if (size < PREFIX_BYTES + DIGEST_BYTES) throw new DamagedCheckpointError(path, `it has only ${size} bytes`);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  await file.readInto(prefix, 0);
  if (prefix.toString('latin1', 0, 8) !== MAGIC) throw new DamagedCheckpointError(path, 'it does not start like one');

  const hash = createHash('sha256');
  const end = size - DIGEST_BYTES;
  const scratch = Buffer.alloc(Math.min(end, PIECE_BYTES));
  for (let start = 0; start < end; start += scratch.length) {
    const piece = scratch.subarray(0, end - start);
    await file.readInto(piece, start);
    hash.update(piece);
  }
  const digest = Buffer.alloc(DIGEST_BYTES);
  await file.readInto(digest, end);
  if (!digest.equals(hash.digest())) throw new DamagedCheckpointError(path, 'its checksum does not match');

  const version = prefix.readUInt32LE(8);
  if (version > VERSION) {
    throw new Error(
      `The checkpoint ${path} has format version ${version}, and this shardfit reads up to ${VERSION}. Upgrade shardfit.`,
    );
  }
  return prefix.readUInt32LE(12);
}

/** Fills arrays from the bytes that lie end to end from `position` on. */
async function readArrays(file: OpenFile, position: number, arrays: readonly WritableFloats[]): Promise<void> {
  let next = position;
  const pieces = arrays.flatMap((array) => {
    const first = next;
    next += 4 * array.length;
    return piecesOf(array).map(([start, end]) => ({ array, start, end, at: first + 4 * start }));
  });
  await concurrently(pieces, async ({ array, start, end, at }) => {
    const piece = new Float32Array(end - start);
    await file.readInto(bytesOf(piece), at);
    array.set(piece, start);
  });
}

export async function readCheckpointFile(path: string): Promise<Checkpoint> {
  const file = await open(path);
  try {
    const json = Buffer.alloc(await verify(file, path));
    await file.readInto(json, PREFIX_BYTES);
    const header = decodeHeader<Header>(json);
    const stateLengths = header.weights.flatMap(({ optimizerState }) => optimizerState);
    const allocateState = scratchAllocator(stateLengths.reduce((total, length) => total + length, 0));
    const weights = header.weights.map(({ name, shape, values, optimizerState, extras }) => ({
      name,
      shape,
      values: new Float32Array(values),
      optimizerState: optimizerState.map(allocateState),
      extras: Object.fromEntries(extras.map(([key, length]) => [key, new Float32Array(length)])),
    }));
    await readArrays(file, PREFIX_BYTES + json.length, arraysOf(weights));
    return { iteration: header.iteration, weights, state: header.state };
  } finally {
    await file.close();
  }
}
