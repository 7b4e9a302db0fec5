import type { Reader } from '../cluster/wire/dial.ts';
import { asBytes, FrameDecoder, type MessageSink, totalBytes } from '../cluster/wire/frames.ts';

interface Receiver {
  /** Absent when the receiver wants an array of its own. */
  readonly targets: readonly ArrayBufferView[] | undefined;
  resolve(outcome: number | Uint8Array): void;
  reject(error: unknown): void;
}

interface Message {
  readonly length: number;
  /** Absent when nobody wants the bytes. */
  writer?: ScatterWriter;
  /** Holds the bytes when they do not go to a receiver's targets. */
  buffer?: Uint8Array;
  receiver?: Receiver;
  readonly channel: string;
}

/** At least one of the two lists is always empty. */
interface Mailbox {
  readonly messages: Message[];
  readonly receivers: Receiver[];
}

/** Shared by all streams, since each read is consumed before the next. A small model's message fits in one read. */
const scratch = new Uint8Array(128 * 1024);
/** Below this size, a separate read costs more than the copy that it saves. */
const MIN_DIRECT_READ = 16 * 1024;
const MAX_SPARE_BYTES = 16 * 1024 * 1024;

/** Writes the bytes of one message across the arrays that are to hold it. */
class ScatterWriter {
  filled = 0;
  readonly #targets: Uint8Array[];
  #index = 0;
  #offset = 0;

  constructor(targets: readonly ArrayBufferView[]) {
    this.#targets = targets.filter((target) => target.byteLength > 0).map(asBytes);
  }

  /** A view of where the next bytes go, at most `limit` long. */
  window(limit: number): Uint8Array {
    return this.#targets[this.#index].subarray(this.#offset, this.#offset + limit);
  }

  write(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length; ) {
      const target = this.#targets[this.#index];
      const count = Math.min(bytes.length - at, target.length - this.#offset);
      if (count <= 0) throw new RangeError('The memory that a message was arriving in has been detached.');
      const inPlace = bytes.buffer === target.buffer && bytes.byteOffset + at === target.byteOffset + this.#offset;
      if (!inPlace) target.set(count === bytes.length ? bytes : bytes.subarray(at, at + count), this.#offset);
      at += count;
      this.#offset += count;
      if (this.#offset === target.length) {
        this.#index++;
        this.#offset = 0;
      }
    }
    this.filled += bytes.length;
  }
}

/** Matches the messages from one peer with the receivers that wait for them. */
export class Inbox implements Reader, MessageSink {
  readonly #decoder = new FrameDecoder(this);
  readonly #mailboxes = new Map<string, Mailbox>();
  readonly #isClosed: (channel: string) => boolean;
  readonly #afterArrival: (() => void)[] = [];
  #arriving: Message | undefined;
  /** A buffer to reuse, since fresh memory costs a page fault for every 4 kB. */
  #spare: Uint8Array | undefined;
  #failure: Error | undefined;
  /** Receivers whose message is not yet complete. */
  waiting = 0;

  constructor(isClosed: (channel: string) => boolean) {
    this.#isClosed = isClosed;
  }

  receive(channel: string, targets: readonly ArrayBufferView[] | undefined): Promise<number | Uint8Array> {
    return new Promise((resolve, reject) => {
      const receiver = { targets, resolve, reject };
      const { messages, receivers } = this.#mailbox(channel);
      const message = messages.shift();
      if (!message && this.#failure) return reject(this.#failure);
      this.waiting++;
      if (!message) receivers.push(receiver);
      else {
        this.#assign(message, receiver);
        if (message !== this.#arriving) this.#complete(message);
      }
    });
  }

  /**
   * Rejects the channel's receivers and drops its messages. A message that is already being read into a receiver's
   * targets cannot be cancelled, as the socket holds their address. The promise resolves when they are safe to reuse.
   */
  async close(channel: string, reason: unknown): Promise<void> {
    for (const receiver of this.#mailboxes.get(channel)?.receivers ?? []) this.#reject(receiver, reason);
    this.#mailboxes.delete(channel);
    if (this.#arriving?.channel === channel && this.#arriving.receiver) {
      await new Promise<void>((resolve) => this.#afterArrival.push(resolve));
    }
  }

  /** No more bytes will come. */
  fail(error: Error): void {
    this.#failure = error;
    const partial = this.#arriving;
    if (partial?.receiver) this.#reject(partial.receiver, error);
    for (const { messages, receivers } of this.#mailboxes.values()) {
      if (partial && messages.at(-1) === partial) messages.pop();
      for (const receiver of receivers.splice(0)) this.#reject(receiver, error);
    }
    this.#endArrival();
  }

  nextBuffer(): Uint8Array {
    const ahead = this.#decoder.bodyAhead;
    const window = ahead >= MIN_DIRECT_READ ? this.#arriving?.writer?.window(ahead) : undefined;
    return window && window.length >= MIN_DIRECT_READ ? window : scratch;
  }

  push(bytes: Uint8Array): void {
    if (!this.#failure) this.#decoder.push(bytes);
  }

  begin(channel: string, length: number): void {
    const message: Message = { channel, length, writer: undefined, buffer: undefined, receiver: undefined };
    this.#arriving = message;
    if (this.#isClosed(channel)) return;
    const { messages, receivers } = this.#mailbox(channel);
    const receiver = receivers.shift();
    if (!receiver?.targets) {
      message.buffer = this.#takeBuffer(length);
      message.writer = new ScatterWriter([message.buffer]);
    }
    if (receiver) this.#assign(message, receiver);
    else messages.push(message);
  }

  write(bytes: Uint8Array): void {
    this.#arriving?.writer?.write(bytes);
  }

  end(): void {
    if (this.#arriving) this.#complete(this.#arriving);
    this.#endArrival();
  }

  #endArrival(): void {
    this.#arriving = undefined;
    while (this.#afterArrival.length > 0) this.#afterArrival.pop()?.();
  }

  #mailbox(channel: string): Mailbox {
    let mailbox = this.#mailboxes.get(channel);
    if (!mailbox) {
      mailbox = { messages: [], receivers: [] };
      this.#mailboxes.set(channel, mailbox);
    }
    return mailbox;
  }

  #takeBuffer(length: number): Uint8Array {
    const spare = this.#spare;
    if (!spare || spare.length < length) return new Uint8Array(Buffer.allocUnsafeSlow(length).buffer, 0, length);
    this.#spare = undefined;
    return spare;
  }

  /** Moves what has arrived so far to the receiver's targets, and sends the rest straight there. */
  #assign(message: Message, receiver: Receiver): void {
    const { targets } = receiver;
    if (targets && totalBytes(targets) < message.length) {
      const room = totalBytes(targets);
      this.#reject(receiver, new RangeError(`A message of ${message.length} bytes does not fit in ${room} bytes.`));
      return;
    }
    message.receiver = receiver;
    if (!targets) return;
    const writer = new ScatterWriter(targets);
    if (message.buffer) writer.write(message.buffer.subarray(0, message.writer?.filled));
    message.writer = writer;
  }

  #complete({ receiver, buffer, length }: Message): void {
    if (!receiver) return;
    this.waiting--;
    if (!receiver.targets && buffer?.length === length) {
      receiver.resolve(buffer);
      return;
    }
    receiver.resolve(receiver.targets || !buffer ? length : buffer.slice(0, length));
    if (buffer && buffer.length <= MAX_SPARE_BYTES && buffer.length > (this.#spare?.length ?? 0)) this.#spare = buffer;
  }

  #reject(receiver: Receiver, error: unknown): void {
    this.waiting--;
    receiver.reject(error);
  }
}
