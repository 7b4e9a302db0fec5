import { setTimeout as sleep } from 'node:timers/promises';
import type { DiskName } from './disks.ts';
import type { Episode, Fault, Gate, Kind } from './scenario.ts';
import { HEARTBEAT_SECONDS, type Machine, type Site } from './site.ts';

/** What the program was doing when a fault struck. At the start of an epoch it may be waiting for the test. */
export const MOMENTS = ['training', 'recovering', 'between epochs', 'outside the fit'] as const;

export interface Landed {
  readonly kind: Kind;
  readonly moment: (typeof MOMENTS)[number];
}

/** Plays a scenario's episodes on a site. A fault counts as landed only once its effect has been seen. */
export class Saboteur {
  readonly landed: Landed[] = [];
  readonly #site: Site;
  readonly #restartDriver: () => Promise<void>;
  readonly #episodes: Episode[];
  /** Executors that have been struck, and that the driver may still count on. */
  readonly #doomed = new Set<number>();
  readonly #leavers: number[] = [];
  readonly #fullDisks = new Map<DiskName, Landed>();
  /** Executors that have been started to join, and are not let through yet. */
  readonly #newcomers: Machine[] = [];
  #playing: Promise<void> = Promise.resolve();
  #isInFit = false;
  #isAtGate = false;
  #isRecovering = false;
  #blocks = 0;

  constructor(site: Site, restartDriver: () => Promise<void>) {
    this.#site = site;
    this.#restartDriver = restartDriver;
    this.#episodes = [...site.scenario.episodes];
  }

  /** The program waits here until the last episode is over, so however fast it runs, it cannot outrun its faults. */
  async atGate(gate: Gate | 'done') {
    const site = this.#site;
    this.#isAtGate = true;
    this.#isInFit = typeof gate === 'number' || gate === 'end';
    const driver = site.driverPid;
    await this.#playing;
    if (gate === 'end') this.freeDisks();
    const next = this.#episodes.findIndex((episode) => episode.gate === gate);
    if (next >= 0) {
      const enough = site.scenario.shrinksTo ? 2 : site.scenario.executors;
      await site.until('executors are back', () => site.driverPid !== driver || this.#healthy.length >= enough);
    }
    if (site.driverPid !== driver) return;
    if (next >= 0) {
      const [episode] = this.#episodes.splice(next, 1);
      for (const { kind } of episode.faults) if (kind === 'join') await this.#prepareNewcomer();
      this.#blocks = 0;
      // Or the episode would take this gate for the next one, and strike without waiting for its blocks.
      this.#isAtGate = false;
      this.#playing = this.#play(episode).catch(site.fail);
    }
    if (gate === 0) this.#isRecovering = false;
    this.#isAtGate = false;
    this.#isInFit &&= gate !== 'end';
  }

  afterBlock() {
    this.#blocks++;
    // Steps that were on their way when a fault struck do not end its recovery.
    if (this.#healthy.length === this.#site.members.length) this.#isRecovering = false;
  }

  /** The program has failed, and will run again. Returns whether a disk that was filled explains it. */
  afterFailure(message: string) {
    const disk = [...this.#fullDisks.keys()].find((name) => message.includes(this.#site.disks.path(name)));
    if (!disk || !message.includes('the disk is full (ENOSPC)')) return false;
    const fault = this.#fullDisks.get(disk) as Landed;
    this.landed.push(this.#isInFit ? fault : { ...fault, moment: 'outside the fit' });
    this.freeDisks();
    this.#isInFit = false;
    return true;
  }

  freeDisks() {
    for (const name of this.#fullDisks.keys()) this.#site.disks.free(name);
    this.#fullDisks.clear();
  }

  get #healthy() {
    return this.#site.members.filter((pid) => !this.#doomed.has(pid));
  }

  get #moment(): Landed['moment'] {
    if (!this.#isInFit) return 'outside the fit';
    return this.#isAtGate ? 'between epochs' : this.#isRecovering ? 'recovering' : 'training';
  }

  async #play({ blocks, faults }: Episode) {
    const site = this.#site;
    await site.until('steps are taken', () => this.#blocks >= blocks || this.#isAtGate);
    const size = site.members.length;
    const effects: Promise<void>[] = [];
    for (const fault of faults) {
      if (fault.awaitsReplacement) {
        const isReplaced = () => this.#healthy.length >= Math.min(size, site.wanted - this.#newcomers.length);
        await site.until('executors are replaced', isReplaced);
      }
      if (fault.delayMs > 0) await sleep(fault.delayMs);
      effects.push(this.#strike(fault).catch(site.fail));
    }
    await Promise.all(effects);
  }

  async #strike({ kind, choice }: Fault) {
    const site = this.#site;
    const fault = { kind, moment: this.#moment };
    const victim = this.#healthy[choice % this.#healthy.length];
    site.note(`${kind} (${fault.moment})${/disk|join|driver kill/.test(kind) ? '' : ` at ${victim}`}`);
    if (kind === 'checkpoint disk full') return this.#fill('checkpoints', fault, (choice % 4) * 4096);
    if (kind === 'spill disk full') return this.#fill('spill', fault, (choice % 2) * 4096);
    if (victim === undefined) return;
    const effect = this.#inflict(kind, victim, choice >> 2);
    if (!effect) return;
    if (kind !== 'pause') this.#isRecovering = true;
    if (await effect) this.landed.push(fault);
  }

  /** Strikes at once. The promise tells whether the fault had its effect; there is none if it could not strike. */
  #inflict(kind: Kind, victim: number, choice: number): Promise<boolean> | false {
    const site = this.#site;
    const machine = site.machine(victim);
    switch (kind) {
      case 'kill':
        return site.signal(victim, 'SIGKILL') && this.#lose(victim, choice);
      case 'leave':
        this.#leavers.push(victim);
        return site.signal(victim, 'SIGTERM') && this.#lose(victim, choice);
      case 'freeze':
        return site.signal(victim, 'SIGSTOP') && this.#lose(victim, choice, () => site.signal(victim, 'SIGCONT'));
      case 'pause':
        return (
          site.signal(victim, 'SIGSTOP') &&
          sleep(50 + (choice % (HEARTBEAT_SECONDS * 300))).then(() => site.signal(victim, 'SIGCONT'))
        );
      case 'driver link cut':
        if (machine.toDriver.connections === 0) return false;
        machine.toDriver.cut(choice % 2 ? choice >> 1 : undefined);
        return this.#lose(victim, choice);
      case 'driver link silent':
        machine.toDriver.silence();
        return this.#lose(victim, choice, () => machine.toDriver.cut());
      case 'peer link cut':
        return machine.toPeers.connections > 0 && this.#cutPeers(machine, choice);
      case 'join':
        return this.#newcomers.length > 0 && this.#admit(this.#newcomers.pop() as Machine);
      default:
        this.#isInFit = this.#isAtGate = false;
        return this.#killDriver();
    }
  }

  /** An executor that was only stopped or cut off `returns` a little later, while the others train without it. */
  async #lose(victim: number, choice: number, returns?: () => void) {
    const site = this.#site;
    this.#doomed.add(victim);
    if (site.scenario.shrinksTo && site.wanted - this.#newcomers.length > 2 && choice % 3 > 0) site.wanted--;
    await site.until(`the driver drops ${victim}`, () => !site.members.includes(victim));
    if (returns) setTimeout(returns, choice % 1500);
    return true;
  }

  /** A proxy answers TCP's probes, so a silent link is closed after a while, as the kernel would close it. */
  async #cutPeers({ toPeers }: Machine, choice: number) {
    const site = this.#site;
    const before = site.members;
    const isWhole = () => before.every((pid) => site.members.includes(pid));
    if (choice % 3 === 0) {
      toPeers.silence();
      await sleep(choice % 300);
    }
    // Otherwise the only connection that is cut may lead to an executor that is gone anyway.
    const hasLeaver = this.#leavers.some((pid) => site.running.includes(pid));
    const isAlone = this.#healthy.length === before.length && !hasLeaver;
    const hasLinks = toPeers.connections > 0;
    if (hasLinks) toPeers.cut(isAlone && choice % 2 ? choice >> 1 : undefined);
    toPeers.restore();
    if (!hasLinks) return false;
    // A leaving executor is not a member but still has links, and cutting those evicts no member.
    await (hasLeaver ? sleep(1000) : site.until('one end of the cut is evicted', () => !isWhole()));
    return !isWhole();
  }

  /** Starting takes longer than an epoch does, so it is done beforehand. */
  async #prepareNewcomer() {
    const site = this.#site;
    if (site.wanted >= (site.scenario.growsTo as number)) return;
    site.wanted++;
    for (const starting of site.staff({ held: true })) {
      const machine = await starting;
      await site.until('a newcomer calls', () => machine.toDriver.connections > 0);
      this.#newcomers.push(machine);
    }
  }

  async #admit({ pid, toDriver }: Machine) {
    const site = this.#site;
    toDriver.restore();
    await site.until(`${pid} joins`, () => site.members.includes(pid) || !site.running.includes(pid));
    return site.members.includes(pid);
  }

  async #killDriver() {
    for (const { toDriver } of this.#newcomers.splice(0)) toDriver.restore();
    await this.#restartDriver();
    return true;
  }

  /** It lands when a write fails, which `afterFailure` hears of. */
  #fill(disk: DiskName, fault: Landed, room: number) {
    if (this.#fullDisks.has(disk)) return;
    this.#site.disks.fill(disk, room);
    this.#fullDisks.set(disk, fault);
  }
}
