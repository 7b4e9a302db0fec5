/**
 * One rank's progress. Where ranks share memory the log is kept there, so the survivors can tell whether a lost
 * neighbour left its slice consistent, and can report its part of the block.
 */
import { deserialize, serialize } from 'node:v8';
import type { BlockShare } from './protocol.ts';

const [STEPS, ROWS, BYTES_SENT, DATA, COMPUTE, EXCHANGE, UPDATE, TALLY_BYTES] = Array(8).keys();
const HEADER_BYTES = 64;
const UPDATING = -1;

/** Writing tallies takes microseconds, which would slow a small model's step. Its snapshots are frequent anyway. */
const MIN_WEIGHTS_TO_LOG_TALLIES = 2 ** 17;

export class StepLog {
  readonly #reserve: (bytes: number) => ArrayBuffer;
  readonly #header: Float64Array;
  readonly #logsTallies: boolean;
  #steps = 0;

  /** `reserve` returns a buffer of at least that many bytes, initially zeros. */
  constructor(reserve: (bytes: number) => ArrayBuffer, trainedWeights: number) {
    this.#reserve = reserve;
    this.#header = new Float64Array(reserve(HEADER_BYTES), 0, HEADER_BYTES / 8);
    this.#logsTallies = trainedWeights >= MIN_WEIGHTS_TO_LOG_TALLIES;
  }

  /** From now until `finishStep`, the rank's slice and the rest of this log may be half written. */
  beginUpdate(): void {
    this.#header[STEPS] = UPDATING;
  }

  finishStep({ rows, bytesSent, time, tallies }: BlockShare): void {
    const header = this.#header;
    header[ROWS] = rows;
    header[BYTES_SENT] = bytesSent;
    header[DATA] = time.data;
    header[COMPUTE] = time.compute;
    header[EXCHANGE] = time.exchange;
    header[UPDATE] = time.update;
    if (tallies.length > 0 && this.#logsTallies) {
      const bytes = serialize(tallies);
      this.#tallyView(bytes.length).set(bytes);
      header[TALLY_BYTES] = bytes.length;
    }
    header[STEPS] = ++this.#steps;
  }

  /** The steps finished since the replica was opened, and the rank's share of the last block. Undefined mid-update. */
  read(): { steps: number; share: BlockShare } | undefined {
    const [steps, rows, bytesSent, data, compute, exchange, update, tallyBytes] = this.#header;
    if (steps === UPDATING) return undefined;
    const tallies = tallyBytes > 0 ? deserialize(Buffer.from(this.#tallyView(tallyBytes))) : [];
    return { steps, share: { rows, bytesSent, time: { data, compute, exchange, update }, tallies } };
  }

  #tallyView(bytes: number): Uint8Array {
    return new Uint8Array(this.#reserve(HEADER_BYTES + bytes), HEADER_BYTES, bytes);
  }
}
