import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Report, Summary } from '../contenders/protocol.ts';
import { workloads } from '../workloads.ts';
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

  /** Trains for about `seconds`, judging the pace from an earlier report. */
  async train(seconds: number, earlier: Report): Promise<Report> {
    this.#child.stdin.write(`${Math.ceil((seconds * earlier.steps) / earlier.seconds)}\n`);
    return this.nextReport();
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

/** Starts and warms up the contenders one by one, then lets them take turns, so that a noisy spell hits them all. */
export async function race(
  workload: string,
  commands: ReadonlyMap<string, Command>,
  pace: Pace,
): Promise<Map<string, Result>> {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-bench-'));
  const runners: Runner[] = [];
  try {
    writeDataset(folder, workloads[workload]);
    const entries = [];
    for (const [name, command] of commands) {
      const runner = new Runner(command, workload, folder);
      runners.push(runner);
      const first = await runner.nextReport();
      let warm = first;
      for (const share of [0.1, 0.3, 0.6]) warm = await runner.train(pace.seconds * share, warm);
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
    await Promise.all(runners.map((runner) => runner.stop()));
    rmSync(folder, { recursive: true });
  }
}
