/** A read shorter than this shows nothing. In a log, it is also the interval between lines. */
const QUIET_MS = { terminal: 1000, log: 10_000 };

export interface StatusStream {
  readonly isTTY?: boolean;
  write(text: string): unknown;
}

/** One line, rewritten on a terminal and repeated in a log. */
export class ReadProgress {
  readonly #title: string;
  readonly #total: number;
  readonly #stream: StatusStream;
  readonly #started = Date.now();
  #lastShown = this.#started;
  #shown = false;
  #done = 0;

  constructor(title: string, totalBytes: number, stream: StatusStream) {
    this.#title = title;
    this.#total = totalBytes;
    this.#stream = stream;
  }

  advance(bytes: number): void {
    this.#done = Math.min(this.#total, this.#done + bytes);
    const now = Date.now();
    const { isTTY } = this.#stream;
    if (now - this.#lastShown < (isTTY ? QUIET_MS.terminal : QUIET_MS.log) || this.#done === 0) return;
    const left = Math.round((((now - this.#started) / 1000) * (this.#total - this.#done)) / this.#done);
    const percent = Math.floor((100 * this.#done) / this.#total);
    const line = `${this.#title}: ${percent}% of ${Math.ceil(this.#total / 1e6)} MB, ${left} s left`;
    this.#stream.write(isTTY ? `\r${line}\x1b[K` : `${line}\n`);
    if (!isTTY) this.#lastShown = now;
    this.#shown = true;
  }

  close(): void {
    if (this.#shown && this.#stream.isTTY) this.#stream.write('\r\x1b[K');
  }
}
