/**
 * Channel messages as WebSocket frames (RFC 6455), from listener to dialer, the direction that has no mask. They are
 * written and parsed here because ws allocates for every read and then joins the pieces, which costs more than the
 * network does. This decoder lets the kernel write straight into the receiver's arrays.
 *
 * One channel message is one binary WebSocket message. Its payload starts with an envelope: the body's length (4
 * bytes), the length of the channel's name (1 byte) and the name.
 */
import { checkMessageSize, MAX_CHANNEL_NAME_BYTES, STREAM_FRAME_BYTES } from './limits.ts';

const FINAL = 0x80;
const BINARY = 0x02;
const CONTINUATION = 0x00;
const LENGTH_16 = 126;
const LENGTH_64 = 127;
const ENVELOPE_BYTES = 5;
const MAX_FRAME_HEADER_BYTES = 10;

export function asBytes(view: ArrayBufferView): Uint8Array {
  return view instanceof Uint8Array ? view : new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
}

export function totalBytes(views: readonly ArrayBufferView[]): number {
  let total = 0;
  for (const view of views) total += view.byteLength;
  return total;
}

export function encodeName(channel: string): Buffer {
  const name = Buffer.from(channel);
  if (name.length > MAX_CHANNEL_NAME_BYTES) {
    throw new RangeError(`A channel's name may have ${MAX_CHANNEL_NAME_BYTES} bytes, but "${channel}" has more.`);
  }
  return name;
}

/** A frame's header, followed by `spare` bytes for the caller to fill. */
function frameHeader(opcode: number, final: boolean, payloadBytes: number, spare: number): Buffer {
  const size = payloadBytes < LENGTH_16 ? 2 : payloadBytes <= 0xffff ? 4 : MAX_FRAME_HEADER_BYTES;
  const header = Buffer.allocUnsafe(size + spare);
  header[0] = opcode | (final ? FINAL : 0);
  if (size === 2) header[1] = payloadBytes;
  else if (size === 4) {
    header[1] = LENGTH_16;
    header.writeUInt16BE(payloadBytes, 2);
  } else {
    header[1] = LENGTH_64;
    header.writeUInt32BE(0, 2);
    header.writeUInt32BE(payloadBytes, 6);
  }
  return header;
}

/** The pieces to write, in order: headers, and views of the parts. Nothing is copied. */
export function encodeMessage(
  name: Buffer,
  parts: readonly ArrayBufferView[],
  frameBytes = STREAM_FRAME_BYTES,
): Uint8Array[] {
  let left = totalBytes(parts);
  checkMessageSize(left);
  const envelopeBytes = ENVELOPE_BYTES + name.length;
  let room = Math.min(left, frameBytes - envelopeBytes);
  const first = frameHeader(BINARY, room === left, envelopeBytes + room, envelopeBytes);
  const nameAt = first.length - name.length;
  first.writeUInt32BE(left, nameAt - ENVELOPE_BYTES);
  first[nameAt - 1] = name.length;
  first.set(name, nameAt);

  const pieces: Uint8Array[] = [first];
  for (const part of parts) {
    const bytes = asBytes(part);
    for (let start = 0; start < bytes.length; ) {
      if (room === 0) {
        room = Math.min(left, frameBytes);
        pieces.push(frameHeader(CONTINUATION, room === left, room, 0));
      }
      const count = Math.min(room, bytes.length - start);
      pieces.push(count === bytes.length ? bytes : bytes.subarray(start, start + count));
      start += count;
      room -= count;
      left -= count;
    }
  }
  return pieces;
}

export interface MessageSink {
  begin(channel: string, length: number): void;
  /** The bytes are valid only during the call. */
  write(bytes: Uint8Array): void;
  end(): void;
}

export class MalformedFrame extends Error {}

/** Parses a stream of frames, which may arrive split at any byte. */
export class FrameDecoder {
  readonly #sink: MessageSink;
  readonly #header = Buffer.alloc(MAX_FRAME_HEADER_BYTES + ENVELOPE_BYTES + MAX_CHANNEL_NAME_BYTES);
  #headerFilled = 0;
  #headerNeeded = 2;
  #frameLeft = 0;
  #messageLeft = 0;

  constructor(sink: MessageSink) {
    this.#sink = sink;
  }

  /** How many of the next bytes are certain to be body. */
  get bodyAhead(): number {
    return this.#frameLeft;
  }

  push(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; ) {
      if (this.#frameLeft === 0) {
        this.#header[this.#headerFilled++] = bytes[at++];
        if (this.#headerFilled === this.#headerNeeded) this.#parseHeader();
        continue;
      }
      const count = Math.min(this.#frameLeft, bytes.length - at);
      this.#sink.write(count === bytes.length ? bytes : bytes.subarray(at, at + count));
      at += count;
      this.#frameLeft -= count;
      this.#messageLeft -= count;
      if (this.#messageLeft === 0) this.#sink.end();
    }
  }

  #lacks(bytes: number): boolean {
    this.#headerNeeded = bytes;
    return this.#headerFilled < bytes;
  }

  #parseHeader(): void {
    const header = this.#header;
    const starts = this.#messageLeft === 0;
    if ((header[0] & ~FINAL) !== (starts ? BINARY : CONTINUATION)) throw new MalformedFrame('Unexpected frame type');
    if (header[1] > LENGTH_64) throw new MalformedFrame('Masked frame');

    const size = header[1] === LENGTH_64 ? MAX_FRAME_HEADER_BYTES : header[1] === LENGTH_16 ? 4 : 2;
    if (this.#lacks(size)) return;
    let body = header[1];
    if (size === 4) body = header.readUInt16BE(2);
    else if (size > 4) body = header.readUInt32BE(2) * 2 ** 32 + header.readUInt32BE(6);
    if (body > STREAM_FRAME_BYTES) throw new MalformedFrame('Frame over the size limit');

    const nameAt = size + ENVELOPE_BYTES;
    let left = this.#messageLeft;
    if (starts) {
      if (body < ENVELOPE_BYTES) throw new MalformedFrame('Frame too short for its envelope');
      if (this.#lacks(nameAt)) return;
      body -= ENVELOPE_BYTES + header[nameAt - 1];
      if (body < 0) throw new MalformedFrame('Frame too short for its envelope');
      if (this.#lacks(nameAt + header[nameAt - 1])) return;
      left = header.readInt32BE(size);
    }
    if (body > left || header[0] >= FINAL !== (body === left)) throw new MalformedFrame('Frame and message disagree');

    if (starts) this.#sink.begin(header.toString('utf8', nameAt, this.#headerFilled), left);
    this.#headerFilled = 0;
    this.#headerNeeded = 2;
    this.#frameLeft = body;
    this.#messageLeft = left;
    if (left === 0) this.#sink.end();
  }
}
