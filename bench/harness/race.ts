import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Report, Summary } from '../contenders/protocol.ts';
import { everyWorkload } from '../unlike-workloads.ts';
import type { Command } from './contenders.ts';
import { writeDataset } from './dataset.ts';
import { peakMegabytes } from './memory.ts';

export interface Result extends Summary {
  readonly firstStepSeconds: number;
  readonly rounds: readonly Report[];
  readonly peakMegabytes: number;
}

export interface Pace {
  readonly rounds: number;
  /** How long a contender should train in each round. */
  readonly seconds: number;
}

/** Thread pools spin for a moment after their last task, which must not count against the next contender. */
const settleMilliseconds = 100;
const warmUpSeconds = 2;

class Runner {
  readonly #child;
  readonly #lines: AsyncIterator<string>;
  readonly #ended: Promise<unknown>;
  #errors = '';

  constructor({ program, script, settings, env }: Command, workload: string, folder: string) {
    this.#child = spawn(program, [...script, workload, folder, ...settings], { env });
    this.#ended = once(this.#child, 'close');
    this.#lines = createInterface({ input: this.#child.stdout })[Symbol.asyncIterator]();
    this.#child.stderr.on('data', (text) => {
      this.#errors += text;
    });
  }

  async nextReport(): Promise<Report> {
    const line = await this.#lines.next();
    if (line.done) {
      await this.#ended;
      throw new Error(`${this.#child.spawnargs.join(' ')} ended early:\n${this.#errors}`);
    }
    // Libraries print banners to standard output.
    return line.value.startsWith('{') ? JSON.parse(line.value) : this.nextReport();
  }

  async run(steps: number): Promise<Report> {
    this.#child.stdin.write(`${steps}\n`);
    return this.nextReport();
  }

  /** Trains for about `seconds`, judging the pace from an earlier report. */
  async train(seconds: number, earlier: Report): Promise<Report> {
    return this.run(Math.ceil((seconds * earlier.steps) / earlier.seconds));
  }

  get peakMegabytes(): number {
    return peakMegabytes(this.#child.pid as number);
  }

  async stop(): Promise<Summary> {
    this.#child.stdin.end();
    const line = await this.#lines.next();
    await this.#ended;
    return line.done ? {} : JSON.parse(line.value);
  }
}

/** Warms up the contenders one by one, then lets them take turns, so that a noisy spell hits them all. */
export async function race(
  workload: string,
  commands: ReadonlyMap<string, Command>,
  pace: Pace,
): Promise<Map<string, Result>> {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-bench-'));
  const runners = new Map<string, Runner>();
  try {
    writeDataset(folder, everyWorkload[workload]);
    for (const [name, command] of commands) runners.set(name, new Runner(command, workload, folder));
    await Promise.all([...runners.values()].map((runner) => runner.nextReport()));
    const entries = [];
    for (const [name, runner] of runners) {
      const first = await runner.run(1);
      let warm = first;
      for (const end = performance.now() + 1000 * warmUpSeconds; performance.now() < end; ) {
        warm = await runner.train(warmUpSeconds / 4, warm);
      }
      entries.push({ name, runner, first, warm, rounds: [] as Report[] });
    }
    for (let round = 0; round < pace.rounds; round++) {
      for (const { runner, warm, rounds } of entries) {
        await sleep(settleMilliseconds);
        rounds.push(await runner.train(pace.seconds, rounds.at(-1) ?? warm));
      }
    }
    const results = new Map<string, Result>();
    for (const { name, runner, first, rounds } of entries) {
      const { peakMegabytes } = runner;
      results.set(name, { firstStepSeconds: first.seconds, rounds, peakMegabytes, ...(await runner.stop()) });
    }
    return results;
  } finally {
    await Promise.all([...runners.values()].map((runner) => runner.stop()));
    rmSync(folder, { recursive: true });
  }
}
