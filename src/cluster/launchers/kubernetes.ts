import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { managerSchema, text } from '../options.ts';
import { ownAddresses } from '../wire/address.ts';
import {
  jobManifest,
  type KubernetesClusterOptions,
  type OwnerReference,
  secretManifest,
} from './kubernetes-manifests.ts';
import { type ExecutorJob, type Launcher, type LaunchRequest, managerDefaults } from './launcher.ts';
import { outputOf, requireProgram, TetheredProgram } from './program.ts';

const EVENTS_SHOWN = 20;
const POLL_MS = 2000;
const LAST_REMOVAL_MS = 10_000;

const POD_COLUMNS = '{range .items[*]}{.metadata.name},{.metadata.uid},{.status.podIP},{.spec.hostname}{"\\n"}{end}';

/** The kubelet truncates a long host name, and may add a domain. */
const shortName = (name: string): string => name.split('.')[0].slice(0, 63).replace(/-+$/, '');

/**
 * Finds the Pod that this process runs in. An owner must be in the Job's cluster and namespace, so the address is
 * compared too: a Pod of the same name elsewhere has another. A Pod that has just started may have no address yet.
 */
async function findPod(kubectl: (args: string[]) => Promise<string>): Promise<OwnerReference> {
  const addresses = ownAddresses();
  const live = '--field-selector=status.phase!=Succeeded,status.phase!=Failed';
  const matches = (await kubectl(['get', 'pods', live, `--output=jsonpath=${POD_COLUMNS}`]))
    .split('\n')
    .map((line) => line.split(','))
    .filter(([name, , , host]) => shortName(host || name) === shortName(hostname()));
  const [name, uid] =
    matches.find(([, , address]) => addresses.includes(address)) ??
    (matches.length === 1 && !matches[0][2] ? matches[0] : []);
  if (!uid) throw new Error(`No Pod of the Job's namespace has the host name ${hostname()} and this host's address.`);
  return { apiVersion: 'v1', kind: 'Pod', name, uid };
}

/** The owner for the Job. Clean-up processes die with a driver's container, so Kubernetes has to remove the Job. */
export async function driverPod(kubectl: (args: string[]) => Promise<string>): Promise<OwnerReference | undefined> {
  if (!process.env.KUBERNETES_SERVICE_HOST) return undefined;
  return findPod(kubectl).catch((error: Error) => {
    process.emitWarning(`The executors' Job will outlive this Pod if the driver is killed. ${error.message}`);
    return undefined;
  });
}

interface Event {
  readonly involvedObject: { readonly name?: string };
  readonly reason?: string;
  readonly message?: string;
}

/** For each event reason, the messages that mean a permanent failure. */
const PERMANENT = new Map([
  ['FailedCreate', /is forbidden|is invalid|denied the request/],
  ['InspectFailed', /invalid reference format|couldn't parse image/],
  ['ErrImageNeverPull', /./],
  ['Failed', /runAsNonRoot|^Failed to pull image.*(not found|manifest unknown|access denied|unauthorized)/is],
]);

/** These look permanent but are not: a quota that others are using, and a namespace that is still being set up. */
const TRANSIENT = /exceeded quota.* used: \S*=(?!0,)|status unknown for quota|serviceaccount "default" not found/;

/** Users would not know that `runAsNonRoot` is our setting. */
const ROOT_ADVICE =
  "\nGive container: { securityContext: { runAsUser } } the id of the image's user, which is 0 for root.";

/**
 * Kubernetes accepts a Job whose Pods it will never run, retries for ever, and gives the reason only in events. Returns
 * that reason, if `events`, which is kubectl's JSON, has one.
 */
export function refusalIn(events: string, job: string): string | undefined {
  const { items }: { items: Event[] } = JSON.parse(events);
  const reasonText = items.find(
    ({ involvedObject, reason = '', message = '' }) =>
      involvedObject.name?.startsWith(job) && PERMANENT.get(reason)?.test(message) && !TRANSIENT.test(message),
  )?.message;
  const advice = reasonText?.includes('container has runAsNonRoot') ? ROOT_ADVICE : '';
  return reasonText && `Kubernetes refuses the executors: ${reasonText}${advice}`;
}

async function start(request: LaunchRequest, options: KubernetesClusterOptions): Promise<ExecutorJob> {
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
    const jobUid = await create(jobManifest(name, options, request, owner));
    await create(secretManifest(name, jobUid, request.token));
  } catch (error) {
    await removal.release();
    throw new Error((error as Error).message.replaceAll(request.token, '[token]'));
  }

  // If the driver is a container's first process, `removal` is killed when it exits, so the driver also deletes the
  // Job.
  const removeNow = (): void => {
    spawnSync(kubectl, [...scope, ...deletion, '--wait=false'], { stdio: 'ignore', timeout: LAST_REMOVAL_MS });
  };
  process.once('exit', removeNow);

  let awaited = request.executors;
  void (async () => {
    while (awaited > 0) {
      // Without permission to read events, the wait for executors ends at its timeout.
      const refusal = await run(['get', 'events', '--field-selector=type=Warning', '--output=json'])
        .then((events) => refusalIn(events, name))
        .catch(() => undefined);
      if (refusal && awaited > 0) return request.onEnded(refusal);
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
