import { type ChildProcess, spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { isRunning, TOKEN } from '../cluster/harness.ts';
import type { Disks } from './disks.ts';
import { LinkProxy } from './proxy.ts';
import type { Scenario } from './scenario.ts';

export const HEARTBEAT_SECONDS = 1.5;
/** Against a hang. Nothing here should take more than a few seconds. */
const PATIENCE_MS = 90_000;
const SPILLING_MEMORY = 8192;
/** An executor lives for a second or two here, too briefly for V8's optimiser to earn its cost. */
const THRIFTY = ['--no-opt', '--single-threaded-gc'];
const DRIVER = fileURLToPath(new URL('driver.mjs', import.meta.url));
const HOST = new URL('host.mjs', import.meta.url).href;

/** An executor of a `listen` cluster. */
export interface Machine {
  readonly pid: number;
  readonly slot: number;
  readonly toDriver: LinkProxy;
  readonly toPeers: LinkProxy;
}

/** The processes of one fit. Like a cluster manager, it starts the driver and replaces executors that are gone. */
export class Site {
  readonly scenario: Scenario;
  readonly disks: Disks;
  readonly diary: string[] = [];
  /** The process ids of the executors, as the driver last told them. */
  members: number[] = [];
  /** How many executors to keep running. */
  wanted: number;
  readonly #csv: string;
  readonly #onMessage: (message) => Promise<void> | void;
  readonly #started = performance.now();
  readonly #pids = new Set<number>();
  readonly #machines = new Map<number, Machine>();
  /** The machines that serve the present driver, or are about to. */
  readonly #slots = new Map<number, Promise<Machine>>();
  #driver: ChildProcess | undefined;
  #port: number | undefined;
  #failure: Error | undefined;

  constructor(scenario: Scenario, disks: Disks, csv: string, onMessage: (message) => Promise<void> | void) {
    this.scenario = scenario;
    this.disks = disks;
    this.wanted = scenario.executors + (scenario.spares ?? 0);
    this.#csv = csv;
    this.#onMessage = onMessage;
  }

  note(line: string) {
    this.diary.push(`${((performance.now() - this.#started) / 1000).toFixed(3).padStart(8)} ${line}`);
  }

  /** Makes every wait reject. */
  readonly fail = (error: Error) => {
    this.#failure ??= error;
  };

  async until(what: string, holds: () => unknown, patienceMs = PATIENCE_MS) {
    for (const deadline = performance.now() + patienceMs; ; await sleep(4)) {
      if (this.#failure) throw this.#failure;
      if (holds()) return;
      if (performance.now() > deadline) this.fail(new Error(`It hung while waiting until ${what}.`));
    }
  }

  get driverPid() {
    return this.#driver?.pid;
  }

  machine(pid: number) {
    return this.#machines.get(pid) as Machine;
  }

  /** Only processes of this fit get signals. Returns whether it was still there. */
  signal(pid: number, name: NodeJS.Signals) {
    try {
      return this.#pids.has(pid) && isRunning(pid) && process.kill(pid, name);
    } catch {
      return false;
    }
  }

  startDriver() {
    const { launcher, model, executors, shrinksTo = executors, growsTo = executors, spills } = this.scenario;
    const common = {
      executors: Math.min(executors, this.wanted),
      heartbeatTimeoutSeconds: HEARTBEAT_SECONDS,
      maxFailures: 1000,
    };
    const options =
      launcher === 'local'
        ? { ...common, threads: 1, memory: spills ? SPILLING_MEMORY : undefined }
        : { ...common, minExecutors: shrinksTo, maxExecutors: growsTo };
    const job = { launcher, options, model, csv: this.#csv, modelDir: `${this.disks.path('checkpoints')}/run` };
    const driver = this.#spawn([DRIVER, JSON.stringify(job)], {}, 'ipc');
    this.#driver = driver;
    driver.on('message', (message) => {
      if (this.#driver === driver) this.#receive(driver, message).catch(this.fail);
    });
    driver.once('exit', (code, signal) => {
      if (this.#driver === driver && code !== 0) this.fail(new Error(`The driver ended with ${signal ?? code}.`));
    });
  }

  /** Its executors are left to end by themselves. */
  async killDriver() {
    const pid = this.#driver?.pid as number;
    this.dismiss();
    this.#driver = undefined;
    this.members = [];
    this.signal(pid, 'SIGKILL');
    await this.until('the driver is dead', () => !isRunning(pid));
  }

  /** No more executors are started for the present driver. */
  dismiss() {
    this.#port = undefined;
    this.#slots.clear();
  }

  /** Starts executors until there are as many as wanted. Those that are `held` cannot reach the driver yet. */
  staff({ held = false } = {}) {
    const started: Promise<Machine>[] = [];
    for (let slot = 0; this.#port && this.#slots.size < this.wanted; slot++) {
      if (this.#slots.has(slot)) continue;
      const machine = this.#startExecutor(slot, this.#port, held);
      this.#slots.set(slot, machine);
      started.push(machine);
    }
    return started;
  }

  get running() {
    return [...this.#pids].filter(isRunning);
  }

  async close() {
    this.dismiss();
    this.fail(new Error('The fit is over.'));
    for (const pid of this.#pids) this.signal(pid, 'SIGKILL');
    while (this.running.length > 0) await sleep(10);
  }

  async #receive(driver: ChildProcess, message) {
    if (message.type === 'listening') {
      this.#port = Number(new URL(message.url).port);
      this.staff();
    } else if (message.type === 'members') {
      this.note(`members: ${message.pids.join(' ')}`);
      const gone = this.members.filter((pid) => !message.pids.includes(pid));
      this.members = message.pids;
      this.#onMessage(message);
      if (this.scenario.launcher === 'local') for (const pid of this.members) this.#pids.add(pid);
      for (const pid of gone) await this.#replace(pid);
    } else {
      await this.#onMessage(message);
      if (message.type !== 'warning' && this.#driver === driver) driver.send('go on', () => {});
    }
  }

  async #replace(pid: number) {
    const slot = this.#machines.get(pid)?.slot as number;
    const holder = this.#slots.get(slot);
    if ((await holder)?.pid !== pid || this.#slots.get(slot) !== holder) return;
    this.#slots.delete(slot);
    this.staff();
  }

  async #startExecutor(slot: number, port: number, held: boolean): Promise<Machine> {
    const { transport, spills } = this.scenario;
    const [toDriver, toPeers] = [await LinkProxy.open(port), await LinkProxy.open()];
    if (held) toDriver.silence();
    const host = `host-${{ 'shared memory': 0, 'mixed hosts': slot >> 1 }[transport as string] ?? slot}`;
    const flags = [`--driver=ws://127.0.0.1:${toDriver.port}`, '--threads=1', '--wait=0'];
    if (spills) flags.push(`--memory=${SPILLING_MEMORY}`);
    const child = this.#spawn([...THRIFTY, '--import', HOST, executorScript(), ...flags], {
      CHAOS_HOST: host,
      CHAOS_DRIVER: toDriver.port,
      CHAOS_PROXY: toPeers.port,
    });
    const machine = { pid: child.pid as number, slot, toDriver, toPeers };
    this.note(`${machine.pid} starts on ${host}`);
    this.#machines.set(machine.pid, machine);
    child.once('exit', (code, signal) => {
      if (signal && !/KILL|TERM/.test(signal)) this.fail(new Error(`Executor ${child.pid} died of ${signal}.`));
      this.note(`${child.pid} ended with ${signal ?? code}`);
      toDriver.close();
      toPeers.close();
      void this.#replace(machine.pid);
    });
    return machine;
  }

  #spawn(args: string[], variables: object, ...channels: 'ipc'[]) {
    const [command, ...rest] = this.disks.enter([process.execPath, ...args]);
    const child = spawn(command, rest, {
      env: { ...process.env, SHARDFIT_TOKEN: TOKEN, TMPDIR: this.disks.path('spill'), ...variables },
      stdio: ['ignore', 'ignore', 'pipe', ...channels],
      serialization: 'advanced',
      // Linux shares the processor by session. In one session, these would starve beside other tests' local executors.
      detached: true,
    });
    this.#pids.add(child.pid as number);
    // The system may reuse the id for an unrelated process.
    child.once('exit', () => this.#pids.delete(child.pid as number));
    child.stderr?.on('data', (text) => {
      this.note(`${child.pid} says: ${String(text).trim()}`);
      // Recovery would hide it.
      if (String(text).includes('it crashed with')) this.fail(new Error(`An executor crashed: ${text}`));
    });
    return child;
  }
}
