import type { ManagerOptions } from '../options.ts';
import { EXIT_RESTART, REPLACEABLE_VARIABLE, TOKEN_VARIABLE } from '../protocol.ts';
import { requestedMebibytes } from '../resources.ts';
import type { LaunchRequest } from './launcher.ts';

export interface KubernetesClusterOptions extends ManagerOptions {
  /** An image built from shardfit's Dockerfile, at the driver's version. */
  readonly image: string;
  /** Default: kubectl's current one. */
  readonly namespace?: string;
  /** Default: kubectl's current one. */
  readonly context?: string;
  /** Merged into the Pod's spec: fields such as `volumes` or `nodeSelector`. */
  readonly pod?: Readonly<Record<string, unknown>>;
  /** Merged into the executor's container: fields such as `volumeMounts`, `env` or `resources`. */
  readonly container?: Readonly<Record<string, unknown>>;
  /** Default: the one on the PATH. */
  readonly kubectl?: string;
}

type Fields = Readonly<Record<string, unknown>>;

export interface OwnerReference {
  readonly apiVersion: string;
  readonly kind: string;
  readonly name: string;
  readonly uid: string;
}

const LABELS = { 'app.kubernetes.io/name': 'shardfit' };

const isFields = (value: unknown): value is Fields =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

function fieldAt(fields: unknown, ...path: string[]): unknown {
  return path.reduce((value, key) => (isFields(value) ? value[key] : undefined), fields);
}

/** Merges objects and concatenates lists. Otherwise the user's value wins; Kubernetes treats null as unset. */
function merged(ours: unknown, theirs: unknown): unknown {
  if (Array.isArray(ours) && Array.isArray(theirs)) return [...ours, ...theirs];
  if (!isFields(ours) || !isFields(theirs)) return theirs === undefined ? ours : theirs;
  return Object.fromEntries(Object.keys({ ...ours, ...theirs }).map((key) => [key, merged(ours[key], theirs[key])]));
}

/** A request above its limit is invalid, so if the user sets either one for a resource, shardfit sets neither. */
function resourcesFor({ threads = 1, memory, memoryOverhead, container }: KubernetesClusterOptions): Fields {
  const isOurs = (resource: string): boolean =>
    ['requests', 'limits'].every((side) => fieldAt(container, 'resources', side, resource) === undefined);
  const limits = memory && isOurs('memory') ? { memory: `${requestedMebibytes(memory, memoryOverhead)}Mi` } : {};
  return { requests: { ...(isOurs('cpu') && { cpu: String(threads) }), ...limits }, limits };
}

/** Meets the Pod Security Standard `restricted`, unless the user's own settings contradict it. */
function podSpec(name: string, options: KubernetesClusterOptions, request: LaunchRequest): unknown {
  const { image, pod, container } = options;
  const hasRoot = [pod, container].some((fields) => fieldAt(fields, 'securityContext', 'runAsUser') === 0);
  const isPrivileged = fieldAt(container, 'securityContext', 'privileged') === true;
  const executor = {
    name: 'executor',
    image,
    args: request.executorArguments,
    env: [
      { name: TOKEN_VARIABLE, valueFrom: { secretKeyRef: { name, key: 'token' } } },
      { name: REPLACEABLE_VARIABLE, value: '1' },
    ],
    resources: resourcesFor(options),
    securityContext: isPrivileged ? {} : { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
  };
  const ours = {
    automountServiceAccountToken: false,
    securityContext: { runAsNonRoot: !hasRoot, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [merged(executor, container)],
  };
  return merged(ours, { ...pod, restartPolicy: 'Never' });
}

export function jobManifest(
  name: string,
  options: KubernetesClusterOptions,
  request: LaunchRequest,
  owner?: OwnerReference,
): object {
  const containerName = options.container?.name ?? 'executor';
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, labels: LABELS, ownerReferences: owner && [owner] },
    spec: {
      completionMode: 'Indexed',
      completions: request.executors,
      parallelism: request.executors,
      // With these two, Kubernetes removes the Job even if the driver's whole machine is lost.
      backoffLimitPerIndex: 20,
      ttlSecondsAfterFinished: 600,
      // Pre-emption does not count against that limit. A replacement that finds no driver exits with 1, which does.
      podFailurePolicy: {
        rules: [
          { action: 'Ignore', onPodConditions: [{ type: 'DisruptionTarget', status: 'True' }] },
          { action: 'Ignore', onExitCodes: { containerName, operator: 'In', values: [EXIT_RESTART] } },
        ],
      },
      template: { metadata: { labels: LABELS }, spec: podSpec(name, options, request) },
    },
  };
}

/** The Job owns the Secret, so deleting the Job deletes the Secret too. */
export function secretManifest(name: string, jobUid: string, token: string): object {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, labels: LABELS, ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: jobUid }] },
    immutable: true,
    stringData: { token },
  };
}
