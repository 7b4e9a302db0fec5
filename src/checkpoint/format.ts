/**
 * A checkpoint is one file. Every version starts with "shardfit" and a version number, and ends with the SHA-256 of all
 * preceding bytes, so that damage can be told from a newer format. In between are the header's length, the header, and
 * each weight's arrays in the header's order. Numbers are little-endian.
 */
import { createHash } from 'node:crypto';
import { concurrently, type OpenFile, open } from '../storage/index.ts';
import { type ReadableFloats, scratchAllocator, type WritableFloats } from '../storage/scratch.ts';
import { decodeHeader, encodeHeader } from './header.ts';

interface CheckpointWeight {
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

  constructor(path: string, problem: string) {
    super(`The checkpoint ${path} is damaged: ${problem}.`);
  }
}

/** Describes each array by its length. */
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
// Small enough that hashing a chunk does not stall the event loop.
const CHUNK_BYTES = 2 ** 22;

function chunksOf({ length }: ReadableFloats): [start: number, end: number][] {
  const size = CHUNK_BYTES / 4;
  return Array.from({ length: Math.ceil(length / size) }, (_, at) => [at * size, Math.min(length, (at + 1) * size)]);
}

const bytesOf = ({ buffer, byteOffset, byteLength }: Float32Array): Uint8Array =>
  new Uint8Array(buffer, byteOffset, byteLength);

function arraysOf<Values, State>(
  weights: readonly { values: Values; optimizerState: readonly State[]; extras: Readonly<Record<string, Values>> }[],
): (Values | State)[] {
  return weights.flatMap(({ values, optimizerState, extras }) => [values, ...optimizerState, ...Object.values(extras)]);
}

/** Yields the file in chunks, without copying the arrays that are in memory. */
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
    for (const bounds of chunksOf(array)) {
      const chunk = bytesOf(array.subarray(...bounds));
      hash.update(chunk);
      yield chunk;
    }
  }
  yield hash.digest();
}

/** Verifies the whole file before any of it is parsed, and returns the length of its header. */
async function verify(file: OpenFile, path: string): Promise<number> {
  const { size } = file;
  if (size < PREFIX_BYTES + DIGEST_BYTES) throw new DamagedCheckpointError(path, `it has only ${size} bytes`);
  const prefix = Buffer.alloc(PREFIX_BYTES);
  await file.readInto(prefix, 0);
  if (prefix.toString('latin1', 0, 8) !== MAGIC) throw new DamagedCheckpointError(path, 'it does not start like one');

  const hash = createHash('sha256');
  const end = size - DIGEST_BYTES;
  const scratch = Buffer.alloc(Math.min(end, CHUNK_BYTES));
  for (let start = 0; start < end; start += scratch.length) {
    const chunk = scratch.subarray(0, end - start);
    await file.readInto(chunk, start);
    hash.update(chunk);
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

/** Fills `arrays` from consecutive bytes, starting at `position`. */
async function readArrays(file: OpenFile, position: number, arrays: readonly WritableFloats[]): Promise<void> {
  let next = position;
  const chunks = arrays.flatMap((array) => {
    const first = next;
    next += 4 * array.length;
    return chunksOf(array).map(([start, end]) => ({ array, start, end, at: first + 4 * start }));
  });
  await concurrently(chunks, async ({ array, start, end, at }) => {
    const chunk = new Float32Array(end - start);
    await file.readInto(bytesOf(chunk), at);
    array.set(chunk, start);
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
