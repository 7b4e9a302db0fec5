/**
 * Moves weights and optimizer state between the driver and executors. They go in small messages, a few at a time, so
 * that neither side ever holds a second copy of a large model.
 */
import type { Signature } from '../plan/signature.ts';
import { concurrently } from '../storage/index.ts';
import { scratchAllocator, type WritableFloats } from '../storage/scratch.ts';
import { arrayOf } from './layout.ts';
import type { PieceBounds, WeightRange, WeightState } from './protocol.ts';

/** Small enough for a message to fit in one WebSocket frame, so that it needs no reassembly. */
const MESSAGE_FLOATS = 240_000;
/** The overhead of describing one range in a message, counted in floats. */
const RANGE_OVERHEAD_FLOATS = 20;
const MESSAGES_IN_FLIGHT = 6;

/** The ranges to send to one executor, or to fetch from it. */
export interface Shipment {
  readonly executorId: number;
  readonly ranges: readonly WeightRange[];
}

interface Message extends Shipment {
  /** The floats in the earlier messages of the same shipment. */
  readonly floatsBefore: number;
}

/** Every weight's values. */
export function valueRanges({ weights }: Signature): WeightRange[] {
  return weights.map(({ size }, weight) => ({ weight, slice: 0, array: 'values', start: 0, length: size }));
}

/** A piece's optimizer state and extras. */
export function stateRanges(piece: PieceBounds, slots: number, extras: readonly string[]): WeightRange[] {
  return [...Array(slots).keys(), ...extras].map((array) => ({ ...piece, array }));
}

export async function sendRanges(
  weights: readonly (Pick<WeightState, 'values'> & Partial<WeightState>)[],
  shipments: readonly Shipment[],
  send: (message: Message, values: Float32Array[]) => Promise<unknown>,
): Promise<void> {
  const valuesOf = ({ weight, array, start, length }: WeightRange): Float32Array =>
    arrayOf({ optimizerState: [], extras: {}, ...weights[weight] }, array).subarray(start, start + length);
  await concurrently(
    messagesOf(shipments),
    (message) => send(message, message.ranges.map(valuesOf)),
    MESSAGES_IN_FLIGHT,
  );
}

/** Fetches the ranges into newly allocated weights. A weight that has no range is taken from `previous`. */
export async function fetchRanges(
  previous: readonly WeightState[],
  shipments: readonly Shipment[],
  request: (message: Message) => Promise<Float32Array[]>,
): Promise<WeightState[]> {
  const targets = allocateTargets(
    previous,
    shipments.flatMap(({ ranges }) => ranges),
  );
  const fetch = async (message: Message): Promise<void> => {
    const received = await request(message);
    for (const [index, { weight, array, start }] of message.ranges.entries()) {
      arrayOf(targets.get(weight) as Target, array).set(received[index], start);
    }
  };
  await concurrently(messagesOf(shipments), fetch, MESSAGES_IN_FLIGHT);
  return previous.map((weight, index) => ({ ...weight, ...targets.get(index) }));
}

interface Target {
  readonly values: Float32Array;
  readonly optimizerState: WritableFloats[];
  readonly extras: Record<string, Float32Array>;
}

/** The driver never computes with optimizer state, so a large model's state may be kept in a scratch file. */
function allocateTargets(previous: readonly WeightState[], ranges: readonly WeightRange[]): Map<number, Target> {
  const state = ranges.filter(({ array }) => typeof array === 'number');
  const allocateState = scratchAllocator(state.reduce((total, { length }) => total + length, 0));
  const targets = new Map<number, Target>();
  for (const { weight, array } of ranges) {
    const { length } = previous[weight].values;
    const target = targets.get(weight) ?? { values: new Float32Array(length), optimizerState: [], extras: {} };
    if (typeof array === 'number') target.optimizerState[array] ??= allocateState(length);
    else if (array !== 'values') target.extras[array] ??= new Float32Array(length);
    targets.set(weight, target);
  }
  return targets;
}

/** Interleaves the executors' messages, so that all executors work at once. */
function messagesOf(shipments: readonly Shipment[]): Message[] {
  const lists = shipments.map(cutIntoMessages);
  const longest = Math.max(0, ...lists.map(({ length }) => length));
  return Array.from({ length: longest }, (_, turn) => lists.flatMap((list) => list[turn] ?? [])).flat();
}

function cutIntoMessages({ executorId, ranges }: Shipment): Message[] {
  const messages: (Message & { ranges: WeightRange[] })[] = [];
  let [room, floatsBefore] = [0, 0];
  for (const range of ranges) {
    for (let done = 0; done < range.length; ) {
      if (room <= 0) {
        messages.push({ executorId, ranges: [], floatsBefore });
        room = MESSAGE_FLOATS;
      }
      const length = Math.min(room, range.length - done);
      messages[messages.length - 1].ranges.push({ ...range, start: range.start + done, length });
      done += length;
      floatsBefore += length;
      room -= length + RANGE_OVERHEAD_FLOATS;
    }
  }
  return messages;
}
