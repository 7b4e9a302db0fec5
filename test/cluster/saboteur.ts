import fc from 'fast-check';
import type { Driver } from '../../src/cluster/contract.ts';
import { TASKS } from './harness.ts';

const KINDS = ['kill', 'kill', 'freeze', 'pause', 'drop', 'drop', 'terminate'] as const;
type Kind = (typeof KINDS)[number];

/**
 * Injects faults as the driver makes its calls. Aiming at calls, each kind of task as often as any other, reaches the
 * short phases that faults at random times would miss.
 */
export class Saboteur {
  readonly faults: { kind: Kind; during: string }[] = [];
  readonly pids = new Set<number>();
  readonly #driver: Driver;
  readonly #tasks;
  readonly #draws: number[];
  #calls = new Map<string, number>();
  #usualCalls = new Map<string, number>();
  #ambushes: { task: string; call: number }[] = [];
  #allowed = 0;

  constructor(driver: Driver, seed: number) {
    this.#driver = driver;
    this.#tasks = driver.tasks(TASKS);
    this.#draws = fc.sample(fc.noBias(fc.nat()), { seed, numRuns: 20_000 });
    for (const { pid } of driver.members) this.pids.add(pid);
    driver.onMembership(({ kind, executor }) => {
      this.pids.add(executor.pid);
      if (kind === 'joined' && this.#draw(3) === 0) this.#strike('recovery', 150);
    });
    const tasks = driver.tasks.bind(driver);
    driver.tasks = (module) => {
      const caller = tasks(module);
      const watched =
        (method) =>
        (target, task, ...rest) => {
          this.#onCall(`${module}.${task}`);
          return caller[method](target, task, ...rest);
        };
      return { call: watched('call'), callAll: watched('callAll') };
    };
  }

  /** Plans faults for the next run, at calls that the first, undisturbed run made. */
  arm(planned: number, limit: number) {
    if (this.#usualCalls.size === 0) this.#usualCalls = this.#calls;
    this.#calls = new Map();
    this.#allowed = limit;
    const usual = [...this.#usualCalls].sort();
    this.#ambushes = Array.from({ length: planned }, () => {
      const [task, calls] = usual[this.#draw(usual.length)];
      return { task, call: 1 + this.#draw(calls) };
    });
  }

  #draw(below: number) {
    return (this.#draws.pop() as number) % below;
  }

  #onCall(task: string) {
    const call = (this.#calls.get(task) ?? 0) + 1;
    this.#calls.set(task, call);
    for (const ambush of this.#ambushes) if (ambush.task === task && ambush.call === call) this.#strike(task, 8);
  }

  #strike(during: string, withinMs: number) {
    const [kind, choice, delay] = [KINDS[this.#draw(KINDS.length)], this.#draw(600), this.#draw(withinMs)];
    const strike = () => {
      const alive = this.#driver.members.filter(({ id }) => this.#driver.isAlive(id));
      if (this.faults.length >= this.#allowed || alive.length === 0) return;
      this.faults.push({ kind, during });
      this.#inflict(kind, alive[choice % alive.length], choice >> 3);
    };
    if (delay < 2) strike();
    else setTimeout(strike, delay);
  }

  #inflict(kind: Kind, { id, pid }, choice: number) {
    const signal = (name) => {
      try {
        process.kill(pid, name);
      } catch {
        // An earlier fault got there first.
      }
    };
    if (kind === 'drop') this.#tasks.call(id, 'dropConnection', choice).catch(() => {});
    else signal({ kill: 'SIGKILL', terminate: 'SIGTERM', freeze: 'SIGSTOP', pause: 'SIGSTOP' }[kind]);
    if (kind === 'pause') setTimeout(signal, 300, 'SIGCONT');
  }
}
