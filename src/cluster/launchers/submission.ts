import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { EXIT_RESTART, REPLACEABLE_VARIABLE, TOKEN_VARIABLE } from '../protocol.ts';
import type { ExecutorJob, LaunchRequest } from './launcher.ts';
import { TetheredProgram } from './program.ts';

/** Once its executors have exited, a cluster manager's client exits by itself and records a success. */
const FINISH_MS = 3000;
const CANCEL_MS = 30_000;

/**
 * A command prefix that restarts an executor in place when it is killed, is evicted or has handed over. An executor is
 * not restarted if it cannot start or connect, or if the cluster manager itself has sent SIGTERM.
 */
export const RESTARTING = [
  '/bin/sh',
  '-c',
  `trap 'ending=1' TERM
ending=
export ${REPLACEABLE_VARIABLE}=1
while :; do
  "$@"
  status=$?
  if [ -n "$ending" ] || { [ "$status" -ne ${EXIT_RESTART} ] && [ "$status" -le 128 ]; }; then exit "$status"; fi
  sleep 0.1
done`,
  'shardfit',
];

/**
 * Runs a cluster manager's client, such as `srun`, with the token in its environment. The job ends with the client,
 * unless `wasPreempted` tells from its output that the job must be submitted again.
 */
export function submit(
  command: readonly string[],
  request: LaunchRequest,
  wasPreempted?: (output: string) => Promise<boolean>,
): ExecutorJob {
  const name = basename(command[0]);
  let isStopping = false;
  let client = startClient();

  function startClient(): TetheredProgram {
    const started = TetheredProgram.untilReleased(command, { [TOKEN_VARIABLE]: request.token });
    void started.ended.then(async (status) => {
      const isLost = !isStopping && (await wasPreempted?.(started.output));
      // The cluster may have been stopped while the manager was asked.
      if (isLost && !isStopping) client = startClient();
      else request.onEnded(`${name} has ended (${status}).`);
    });
    return started;
  }

  const endsWithin = (ms: number): Promise<unknown> =>
    Promise.race([client.ended, sleep(ms, undefined, { ref: false })]);
  return {
    output: () => `Output of ${name}:\n${client.output || '(none)'}`,
    async stop(): Promise<void> {
      isStopping = true;
      await endsWithin(FINISH_MS);
      void client.release();
      await endsWithin(CANCEL_MS);
    },
  };
}
