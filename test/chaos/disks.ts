import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { linkSync, mkdirSync, mkdtempSync, readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const NAMES = ['checkpoints', 'spill'] as const;
export type DiskName = (typeof NAMES)[number];

const UNSHARE = ['--user', '--map-root-user', '--mount'];
const MOUNT = 'for disk; do mount -t tmpfs -o size=$0m chaos "$disk" || exit; done';

/** Needs Linux and permission to create a user namespace, but not root. */
export const CAN_MOUNT = spawnSync('unshare', [...UNSHARE, 'sh', '-c', MOUNT, '1', tmpdir()]).status === 0;

/**
 * Two small file systems that really fill up. They exist only in a mount namespace of their own, and vanish with the
 * last process in it. Where nothing can be mounted, they are plain folders.
 */
export class Disks {
  readonly #folder = mkdtempSync(join(tmpdir(), 'shardfit-chaos-'));
  #holder: ChildProcess | undefined;

  static async mount(megabytes: number) {
    const disks = new Disks();
    const paths = NAMES.map((name) => disks.path(name));
    for (const path of paths) mkdirSync(path);
    if (!CAN_MOUNT) return disks;
    const script = `${MOUNT}; echo mounted; read until_stdin_ends`;
    const holder = spawn('unshare', [...UNSHARE, 'sh', '-c', script, String(megabytes), ...paths]);
    disks.#holder = holder;
    await once(holder.stdout, 'data');
    return disks;
  }

  /** As the processes that `enter` see it. */
  path(name: DiskName) {
    return join(this.#folder, name);
  }

  /** As this process sees it. */
  pathFromOutside(name: DiskName) {
    return this.#holder ? `/proc/${this.#holder.pid}/root${this.path(name)}` : this.path(name);
  }

  /** The command that runs `command` where the disks are mounted, under the same process id. */
  enter(command: string[]) {
    if (!this.#holder) return command;
    return ['nsenter', `--target=${this.#holder.pid}`, '--user', '--mount', '--preserve-credentials', ...command];
  }

  /** Leaves `room` bytes, so that a write may fail half way. */
  fill(name: DiskName, room: number) {
    const disk = this.pathFromOutside(name);
    const ballast = join(disk, 'ballast');
    const files = listFiles(disk);
    mkdirSync(ballast);
    // As under a file system's snapshot, removing a file now frees nothing. Else a dead executor's spill files would
    // make just the room that its replacement needs.
    for (const file of files) tolerating('ENOENT', () => linkSync(file, join(ballast, randomUUID())));
    const { bavail, bsize } = statfsSync(disk);
    tolerating('ENOSPC', () => writeFileSync(join(ballast, 'zeros'), Buffer.alloc(Math.max(0, bavail * bsize - room))));
  }

  free(name: DiskName) {
    rmSync(join(this.pathFromOutside(name), 'ballast'), { recursive: true });
  }

  async unmount() {
    this.#holder?.stdin?.end();
    if (this.#holder) await once(this.#holder, 'exit');
    rmSync(this.#folder, { recursive: true });
  }
}

function listFiles(folder: string): string[] {
  const entries = tolerating('ENOENT', () => readdirSync(folder, { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    return entry.isDirectory() ? listFiles(path) : [path];
  });
}

/** The fit goes on writing and removing files meanwhile. */
function tolerating<Result>(code: string, work: () => Result) {
  try {
    return work();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== code) throw error;
    return undefined;
  }
}
