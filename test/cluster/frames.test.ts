import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Receiver, Sender } from 'ws';
import { encodeMessage, encodeName, FrameDecoder, MalformedFrame } from '../../src/cluster/wire/frames.ts';
import { STREAM_FRAME_BYTES, WIRE_CHUNK_BYTES } from '../../src/cluster/wire/limits.ts';
import { ChunkDecoder, chunksFromValue } from '../../src/cluster/wire/link.ts';
import { Inbox } from '../../src/executor/inbox.ts';

const SEEDED = { seed: 1, numRuns: 300 };
const pattern = (length: number, salt = 0) => Buffer.alloc(length, Buffer.from([salt, 1, 2, 3, 4, 5, 6]));
const part = fc
  .tuple(fc.oneof(fc.nat(140), fc.integer({ min: 65_500, max: 65_540 })), fc.nat(255))
  .map(([length, salt]) => pattern(length, salt));
const message = fc.record({
  name: fc.string({ unit: 'grapheme', maxLength: 6 }),
  parts: fc.array(part, { maxLength: 3 }),
});
const messages = fc.array(message, { maxLength: 4 });
const frameBytes = fc.constantFrom(300, 65_535, 65_536, STREAM_FRAME_BYTES);

const encode = (list, size?) =>
  Buffer.concat(list.flatMap(({ name, parts }) => encodeMessage(encodeName(name), parts, size)));
const plain = (list) => list.map(({ name, parts }) => [name, Buffer.concat(parts).toString('latin1')]);

function envelope({ name, parts }) {
  const [label, body] = [Buffer.from(name), Buffer.concat(parts)];
  const head = Buffer.of(0, 0, 0, 0, label.length);
  head.writeUInt32BE(body.length);
  return Buffer.concat([head, label, body]);
}

function decode(stream: Buffer, cuts: number[] = [stream.length]) {
  const decoded: object[] = [];
  let current = { name: '', length: 0, parts: [] as Buffer[] };
  const decoder = new FrameDecoder({
    begin(name, length) {
      current = { name, length, parts: [] };
    },
    write: (bytes) => current.parts.push(Buffer.from(bytes)),
    end() {
      expect(Buffer.concat(current.parts).length).toBe(current.length);
      decoded.push(current);
    },
  });
  for (let at = 0, turn = 0; at < stream.length; turn++) {
    const size = turn < 200 ? cuts[turn % cuts.length] : stream.length;
    decoder.push(stream.subarray(at, at + size));
    at += size;
  }
  return plain(decoded);
}

describe('channel frames', () => {
  test('decode to what was encoded, wherever the stream is cut', () => {
    const cuts = fc.array(fc.oneof(fc.integer({ min: 1, max: 12 }), fc.integer({ min: 1, max: 70_000 })), {
      minLength: 1,
    });
    const property = fc.property(messages, frameBytes, cuts, (list, size, sizes) => {
      expect(decode(encode(list, size), sizes)).toEqual(plain(list));
    });
    fc.assert(property, SEEDED);
  });

  test('are WebSocket messages to the ws library, and its messages are frames to us', () => {
    const property = fc.property(messages, frameBytes, (list, size) => {
      const received: Buffer[] = [];
      new Receiver({ isServer: false }).on('message', (data) => received.push(data)).write(encode(list, size));
      expect(received.map((data) => data.toString('latin1'))).toEqual(list.map((m) => envelope(m).toString('latin1')));
      const framed = list.flatMap((m) => Sender.frame(envelope(m), { fin: true, opcode: 2, mask: false }));
      expect(decode(Buffer.concat(framed))).toEqual(plain(list));
    });
    fc.assert(property, SEEDED);
  });

  test('with damaged bytes give whole messages or MalformedFrame, and nothing else', () => {
    const small = fc.array(fc.record({ name: fc.string(), parts: fc.array(fc.uint8Array()) }), { minLength: 1 });
    let refused = 0;
    const property = fc.property(small, fc.array(fc.tuple(fc.nat(), fc.nat(255))), (list, damage) => {
      const stream = encode(list, 32);
      for (const [at, value] of damage) stream[at % stream.length] = value;
      try {
        decode(stream);
      } catch (error) {
        expect(error).toBeInstanceOf(MalformedFrame);
        refused++;
      }
    });
    fc.assert(property, { ...SEEDED, numRuns: 2000 });
    expect(refused).toBeGreaterThan(100);
  });

  test.each([
    ['text', [0x81, 0]],
    ['a reserved bit', [0xc2, 5]],
    ['a mask', [0x82, 0x85]],
    ['a continuation of nothing', [0x80, 1]],
    ['too large a frame', [0x82, 127, 0, 0, 0, 0, 0, 0x40, 0, 1]],
    ['too large a message', [0x02, 5, 0x80, 0, 0, 0, 0]],
    ['a body longer than it says', [0x82, 7, 0, 0, 0, 1, 0]],
    ['a body shorter than it says', [0x82, 6, 0, 0, 0, 2, 0]],
  ])('with %s are refused from the header alone', (_fault, bytes) => {
    expect(() => decode(Buffer.from(bytes))).toThrow(MalformedFrame);
  });
});

describe('an inbox', () => {
  /** Reads as a socket does: the place of each read is chosen right after the one before. */
  function socketFor(inbox: Inbox, stream: Buffer) {
    let buffer = inbox.nextBuffer();
    let at = 0;
    return (size: number) => {
      const count = stream.copy(buffer, 0, at, Math.min(stream.length, at + size));
      at += count;
      inbox.push(buffer.subarray(0, count));
      buffer = inbox.nextBuffer();
      return at < stream.length;
    };
  }
  const body = pattern(300_000);
  const stream = encode([{ name: 'c', parts: [body] }], 100_000);

  test('fills the targets, however much of the message came before them', async () => {
    const property = fc.asyncProperty(fc.nat(12), fc.nat(body.length), async (readsBefore, cut) => {
      const inbox = new Inbox(() => false);
      const read = socketFor(inbox, stream);
      for (let count = 0; count < readsBefore; count++) read(30_000);
      const targets = [new Uint8Array(cut), new Uint8Array(body.length - cut)];
      const received = inbox.receive('c', targets);
      while (read(30_000));
      expect([await received, body.equals(Buffer.concat(targets)), inbox.waiting]).toEqual([body.length, true, 0]);
    });
    await fc.assert(property, { ...SEEDED, numRuns: 100 });
  });

  test('does not finish closing while the socket may still write to the targets', async () => {
    const inbox = new Inbox(() => false);
    const read = socketFor(inbox, stream);
    void inbox.receive('c', [new Uint8Array(body.length)]);
    read(30_000);
    const closing = inbox.close('c', new Error('aborted')).then(() => 'closed');
    expect(await Promise.race([closing, new Promise((resolve) => setImmediate(resolve, 'open'))])).toBe('open');
    while (read(30_000));
    expect(await closing).toBe('closed');
  });

  test('never hands out a message that was cut short', async () => {
    const inbox = new Inbox(() => false);
    socketFor(inbox, stream)(30_000);
    inbox.fail(new Error('lost'));
    await expect(inbox.receive('c', undefined)).rejects.toThrow('lost');
  });
});

describe('chunks', () => {
  test('decode to what was encoded, and none is over the limit', () => {
    const decoder = new ChunkDecoder();
    const padding = fc.oneof(
      fc.constant(0),
      fc.integer({ min: WIRE_CHUNK_BYTES - 60, max: WIRE_CHUNK_BYTES }),
      fc.nat(3e6),
    );
    const value = fc.anything({
      withBigInt: true,
      withMap: true,
      withSet: true,
      withTypedArray: true,
      key: fc.constantFrom('a', 'b'),
    });
    const property = fc.property(value, padding, (anything, length) => {
      const chunks = chunksFromValue([anything, pattern(length)]);
      expect(Math.max(...chunks.map((chunk) => chunk.length))).toBeLessThanOrEqual(WIRE_CHUNK_BYTES);
      const [[decoded, bytes]] = chunks
        .flatMap((chunk) => decoder.push(chunk) ?? [])
        .map(({ value }) => value as Buffer[]);
      expect([decoded, bytes.equals(pattern(length))]).toEqual([anything, true]);
    });
    fc.assert(property, { ...SEEDED, numRuns: 100 });
  });

  test.each([
    ['no length', [1, 2]],
    ['too large a length', [0xff, 0xff, 0xff, 0xff]],
    ['more bytes than it says', [0, 0, 0, 4, 0]],
    ['fewer bytes than it says', [0, 0, 0, 9, 0]],
    ['no structured clone in it', [0, 0, 0, 6, 1, 2]],
  ])('with %s are refused', (_fault, bytes) => expect(() => new ChunkDecoder().push(Buffer.from(bytes))).toThrow());
});
