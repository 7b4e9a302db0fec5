import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { managerSchema, text } from '../options.ts';
import { jobManifest, type KubernetesClusterOptions, secretManifest } from './kubernetes-manifests.ts';
import { driverPod } from './kubernetes-owner.ts';
import { refusalIn } from './kubernetes-refusals.ts';
import { type ExecutorJob, type Launcher, type LaunchRequest, managerDefaults } from './launcher.ts';
import { outputOf, requireProgram, TetheredProgram } from './program.ts';

const EVENTS_SHOWN = 20;
const POLL_MS = 2000;
const LAST_REMOVAL_MS = 10_000;

async function start(plan: LaunchRequest, options: KubernetesClusterOptions): Promise<ExecutorJob> {
  const { kubectl = 'kubectl', namespace, context } = options;
  await requireProgram(kubectl, 'Install kubectl, or set the `kubectl` option to its path.');
  const scope = [...(namespace ? [`--namespace=${namespace}`] : []), ...(context ? [`--context=${context}`] : [])];
  const run = (args: string[], input?: string): Promise<string> => outputOf(kubectl, [...scope, ...args], input);
  const create = (manifest: object): Promise<string> =>
    run(['create', '--filename=-', '--output=jsonpath={.metadata.uid}'], JSON.stringify(manifest));

  const name = `shardfit-${randomBytes(5).toString('hex')}`;
  const deletion = ['delete', `job/${name}`, `secret/${name}`, '--ignore-not-found'];
  const owner = await driverPod(run);
  const removal = TetheredProgram.whenReleased([kubectl, ...scope, ...deletion, '--timeout=60s']);
  try {
    const jobUid = await create(jobManifest(name, options, plan, owner));
    await create(secretManifest(name, jobUid, plan.token));
  } catch (error) {
    await removal.release();
    throw new Error((error as Error).message.replaceAll(plan.token, '[token]'));
  }

  // If the driver is a container's first process, `removal` is killed when it exits, so the driver also deletes the
  // Job.
  const removeNow = (): void => {
    spawnSync(kubectl, [...scope, ...deletion, '--wait=false'], { stdio: 'ignore', timeout: LAST_REMOVAL_MS });
  };
  process.once('exit', removeNow);

  let awaited = plan.executors;
  void (async () => {
    while (awaited > 0) {
      // Without permission to read events, the wait for executors ends at its timeout.
      const refusal = await run(['get', 'events', '--field-selector=type=Warning', '--output=json'])
        .then((events) => refusalIn(events, name))
        .catch(() => undefined);
      if (refusal && awaited > 0) return plan.onEnded(refusal);
      await sleep(POLL_MS, undefined, { ref: false });
    }
  })();

  return {
    joined: () => void awaited--,
    async output(): Promise<string> {
      const pods = `--selector=job-name=${name}`;
      const reports = await Promise.all(
        [
          run(['get', 'pods', pods, '--output=wide']),
          run(['get', 'events']).then((events) =>
            events
              .split('\n')
              .filter((line) => line.includes(name))
              .slice(-EVENTS_SHOWN)
              .join('\n'),
          ),
          run(['logs', pods, '--prefix', '--tail=5', '--ignore-errors']),
        ].map((report) => report.catch((error: Error) => error.message)),
      );
      return [`Job ${name}:`, ...reports].join('\n').trim();
    },
    async stop(): Promise<void> {
      awaited = 0;
      const status = await removal.release();
      process.off('exit', removeNow);
      if (status === 0) return;
      throw new Error(`Could not remove the Job and the Secret named ${name}; delete them by hand. ${removal.output}`);
    },
  };
}

/** An Indexed Job with one Pod for each executor, and a Secret for the token. @internal */
export const kubernetes: Launcher<KubernetesClusterOptions> = {
  name: 'kubernetes',
  schema: managerSchema.extend({
    image: text,
    namespace: text.optional(),
    context: text.optional(),
    pod: z.record(z.string(), z.unknown()).optional(),
    container: z.record(z.string(), z.unknown()).optional(),
    kubectl: text.optional(),
  }),
  replacementSeconds: 60,
  choose: managerDefaults,
  start,
};
