import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { hostname } from 'node:os';
import { inspect } from 'node:util';
import { Worker } from 'node:worker_threads';
import type { Member } from '../cluster/contract.ts';
import { lossBehind } from '../cluster/failure.ts';
import { processLimits } from '../cluster/limits.ts';
import type { Contact, Greeting, PeerAddress, Reply, Request, ToDriver, ToExecutor } from '../cluster/protocol.ts';
import { checkToken, EXIT_RESTART, REPLACEABLE_VARIABLE, TOKEN_VARIABLE } from '../cluster/protocol.ts';
import { bytesFromSize, memoryForData } from '../cluster/resources.ts';
import { isLoopback, parseUrl, resolveAddress, urlOf } from '../cluster/wire/address.ts';
import { type Credentials, dial } from '../cluster/wire/dial.ts';
import { Link } from '../cluster/wire/link.ts';
import { openListener } from '../cluster/wire/listener.ts';
import type { Connection } from '../cluster/wire/ws.ts';
import { exit } from './exit.ts';
import { Mesh } from './mesh.ts';
import { preloadModules } from './modules.ts';
import { TaskEnded, TaskRunner } from './task-runner.ts';
import type { WatchdogData } from './watchdog.ts';

/** Named like the flags of `shardfit executor`. */
export interface ExecutorOptions {
  /** The driver's `cluster.url`. */
  readonly driver: string;
  /** A file that holds the token. Default: the token is in the variable SHARDFIT_TOKEN. */
  readonly tokenFile?: string;
  /** Where peers find this executor: an address, a host name, an interface or a subnet. */
  readonly advertise?: string;
  /** Default: every core. */
  readonly threads?: number;
  /** The data to hold before spilling: bytes, or a size such as '4GB'. Default: half of its share of the memory. */
  readonly memory?: number | string;
  /** For a driver with a certificate of its own: the PEM file of the authority that signed it. */
  readonly ca?: string;
  /** Seconds to keep retrying while the driver is not listening yet. Default: 60. */
  readonly wait?: number;
}

/**
 * Turns this process into an executor. Resolves once connected, and rejects if it cannot connect. From then on the
 * process exits by itself: with 0 when it is stopped or has handed over, and otherwise with 75.
 */
export async function runExecutor(options: ExecutorOptions): Promise<void> {
  const limits = processLimits();
  const { driver, tokenFile, advertise, threads = limits.cores, wait: waitSeconds = 60 } = options;
  parseUrl(driver);
  if (!Number.isInteger(threads) || threads < 1) {
    throw new RangeError(`threads must be a whole number of at least 1, not ${threads}.`);
  }
  if (!(waitSeconds >= 0)) throw new RangeError(`The time to wait must be 0 seconds or more, not ${waitSeconds}.`);
  const { memory = memoryForData(limits.memoryShare(threads)) } = options;
  const token = checkToken(tokenFile ? readFileSync(tokenFile, 'utf8') : process.env[TOKEN_VARIABLE]);
  // Keeps the token from programs that a user's function starts.
  delete process.env[TOKEN_VARIABLE];
  const ca = options.ca && readFileSync(options.ca, 'utf8');
  const memoryBytes = bytesFromSize(memory);
  const isReplaceable = process.env[REPLACEABLE_VARIABLE] === '1';
  await new Executor({ driver, token, ca, advertise, threads, memoryBytes, waitSeconds, isReplaceable }).join();
}

interface ExecutorSettings extends Credentials {
  readonly driver: string;
  readonly advertise: string | undefined;
  readonly threads: number;
  readonly memoryBytes: number;
  readonly waitSeconds: number;
  /** Whether to exit with 75 instead of 0 after a hand-over, so that the cluster manager starts a replacement. */
  readonly isReplaceable: boolean;
}

const MIN_HANDSHAKE_SECONDS = 300;
/** Time for the driver's last message, which comes on a different connection from the one the watchdog saw close. */
const LAST_MESSAGE_MS = 500;

/** Joins a driver, runs tasks for the driver and for peers, and exits the process when stopped or disconnected. */
class Executor {
  readonly #settings: ExecutorSettings;
  /** Peers may dial before the driver's welcome has been read. */
  readonly #afterWelcome: (() => void)[] = [];
  #address: PeerAddress | undefined;
  #link: Link<ToDriver, ToExecutor> | undefined;
  #joined: { self: Member; mesh: Mesh; runner: TaskRunner } | undefined;
  #isLeaving = false;

  constructor(settings: ExecutorSettings) {
    this.#settings = settings;
  }

  async join(): Promise<void> {
    const { driver, token, ca, threads, memoryBytes, waitSeconds } = this.#settings;
    const connection = await dial({
      url: driver,
      token,
      ca,
      retryMs: waitSeconds * 1000,
      handshakeMs: Math.max(waitSeconds, MIN_HANDSHAKE_SECONDS) * 1000,
      greeting: async (localAddress) => {
        this.#address ??= await this.#listen(localAddress);
        // Registered before the greeting, after which the driver expects this executor to hand over on SIGTERM.
        process.on('SIGTERM', () => this.#leave());
        const registration = { host: hostname(), pid: process.pid, threads, memoryBytes, ...this.#address };
        return { role: 'executor', registration };
      },
    });
    const link = new Link<ToDriver, ToExecutor>(connection, {
      onMessage: (message) => this.#receive(message),
      onClose: () => exit(EXIT_RESTART),
    });
    this.#link = link;
    if (this.#isLeaving) this.#leave();
    process.on('uncaughtException', (error) => this.#crash(error));
    process.on('unhandledRejection', (error) => {
      // When one send or receive fails a task, the task's other ones reject with nobody awaiting them.
      if (!(error instanceof TaskEnded) && !lossBehind(error)) this.#crash(error);
    });
  }

  /** By default, peers are told the address through which this host reaches the driver. */
  async #listen(localAddress: string): Promise<PeerAddress> {
    const { driver, token, advertise } = this.#settings;
    const host = advertise ? resolveAddress(advertise) : localAddress;
    const { host: driverHost, secure } = parseUrl(driver);
    // A ws:// driver on loopback, as behind a tunnel, does not mean that the user turned TLS off for the network.
    const tls = secure || (isLoopback(driverHost) && !isLoopback(host));
    const onConnection = (connection: Connection, greeting: Greeting): void => this.#acceptPeer(connection, greeting);
    const listening = openListener({ host, port: 0, token, tls, unixSocket: true, onConnection });
    const { port, unixSocket } = await listening.catch((error: Error) => {
      throw new Error(`Cannot listen for peers on ${host}: ${error.message}. Advertise an address of this host.`);
    });
    return { url: urlOf(host, port, tls), unixSocket };
  }

  #leave(): void {
    this.#isLeaving = true;
    this.#link?.send({ type: 'leaving' });
  }

  #receive(message: ToExecutor): void {
    if (message.type === 'stop') exit(this.#isLeaving && this.#settings.isReplaceable ? EXIT_RESTART : 0);
    else if (message.type === 'evicted') exit(EXIT_RESTART, `evicted by the driver, because ${message.reason}`);
    else if (message.type === 'welcome') this.#welcome(message.self, message.peers);
    else if (message.type === 'spare') void preloadModules();
    else if (message.type === 'joined') this.#joined?.mesh.add(message.peer);
    else if (message.type === 'gone') this.#joined?.mesh.remove(message.peer, message.reason);
    else this.#joined?.runner.accept(message);
  }

  #welcome(self: Member, peers: Contact[]): void {
    const { driver, token, ca } = this.#settings;
    const contact = { id: self.id, host: self.host, pid: self.pid, ...(this.#address as PeerAddress) };
    const mesh = new Mesh(contact, token, (peer) => this.#link?.send({ type: 'unreachable', peer }));
    for (const peer of peers) mesh.add(peer);
    this.#joined = { self, mesh, runner: new TaskRunner(self, mesh, (reply) => this.#link?.send(reply)) };

    const workerData: WatchdogData = { url: driver, token, ca, id: self.id };
    const script = createRequire(import.meta.url).resolve('#dist/src/executor/watchdog.js');
    new Worker(script, { workerData, execArgv: [] }).once('message', () =>
      setTimeout(() => exit(EXIT_RESTART, 'the driver is gone'), LAST_MESSAGE_MS),
    );
    for (const resume of this.#afterWelcome.splice(0)) resume();
  }

  #acceptPeer(connection: Connection, greeting: Greeting): void {
    if (greeting.role !== 'calls' && greeting.role !== 'stream') throw new TypeError('This is not the driver.');
    if (!this.#joined) {
      const { ws } = connection;
      const held: Buffer[] = [];
      const hold = (chunk: Buffer): number => held.push(chunk);
      ws.on('message', hold);
      this.#afterWelcome.push(() => {
        ws.off('message', hold);
        this.#acceptPeer(connection, greeting);
        for (const chunk of held) ws.emit('message', chunk);
      });
      return;
    }
    const { self, mesh } = this.#joined;
    const peer = mesh.add(greeting.from);
    if (greeting.role === 'stream') peer.outbox.attach(connection.socket);
    else {
      const runner = new TaskRunner(self, mesh, (reply) => link.send(reply));
      const link: Link<Reply, Request> = new Link(connection, {
        onMessage: (request) => runner.accept(request),
        onClose: () => runner.abortAll(),
      });
    }
    peer.adopt(connection);
  }

  #crash(error: unknown): void {
    const reason = `it crashed with ${inspect(error)}`;
    this.#link?.send({ type: 'crashed', reason });
    exit(EXIT_RESTART, reason);
  }
}
