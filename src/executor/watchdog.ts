/**
 * Runs in a thread of its own, so that it works while a long step blocks the main one. It answers the driver's
 * heartbeats, and ends the process when the driver is gone.
 */
import { parentPort, workerData } from 'node:worker_threads';
import { EXIT_RESTART } from '../cluster/protocol.ts';
import { type Credentials, dial } from '../cluster/wire/dial.ts';
import { exitAtOnce } from './exit.ts';

export interface WatchdogData extends Credentials {
  readonly url: string;
  readonly id: number;
}

/** Time for the main thread to exit in good order, if it can. */
const GRACE_MS = 1000;

const { id, ...driver } = workerData as WatchdogData;

async function watch(role: 'heartbeat' | 'lifeline'): Promise<void> {
  const { ws } = await dial({ ...driver, greeting: () => ({ role, id }) });
  await new Promise((resolve) => ws.once('close', resolve));
}

// ws answers pings on the heartbeat connection. Silence there proves nothing, since the driver's thread may be blocked.
// The lifeline carries no data, so the kernel keeps probing it, and closes it if the driver's host is unreachable.
await Promise.race([watch('heartbeat'), watch('lifeline')]).catch(() => {});
parentPort?.postMessage('driver gone');
setTimeout(() => {
  process.kill(process.pid, 'SIGKILL');
  // The first process of a container is immune to its own signals.
  exitAtOnce(EXIT_RESTART);
}, GRACE_MS);
