import type { KubernetesClusterOptions } from '../engine-options.ts';
import { TOKEN_VARIABLE } from '../protocol.ts';
import { requestedMebibytes } from '../resources.ts';
import type { LaunchPlan } from './launcher.ts';

const LABELS = { 'app.kubernetes.io/name': 'shardfit' };

export function jobManifest(name: string, options: KubernetesClusterOptions, plan: LaunchPlan): object {
  const { image, threads = 1, memory, memoryOverhead, pod, container = {} } = options;
  const memoryRequest = memory ? { memory: `${requestedMebibytes(memory, memoryOverhead)}Mi` } : {};
  const token = { name: TOKEN_VARIABLE, valueFrom: { secretKeyRef: { name, key: 'token' } } };
  return {
    apiVersion: 'batch/v1',
    kind: 'Job',
    metadata: { name, labels: LABELS },
    spec: {
      completionMode: 'Indexed',
      completions: plan.executors,
      parallelism: plan.executors,
      // With these two, the Job goes away by itself even if the driver's whole machine does.
      backoffLimitPerIndex: 20,
      ttlSecondsAfterFinished: 600,
      template: {
        metadata: { labels: LABELS },
        spec: {
          automountServiceAccountToken: false,
          ...pod,
          restartPolicy: 'Never',
          containers: [
            {
              name: 'executor',
              image,
              resources: { requests: { cpu: String(threads), ...memoryRequest }, limits: memoryRequest },
              securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } },
              ...container,
              args: plan.executorArguments,
              env: [token, ...(Array.isArray(container.env) ? container.env : [])],
            },
          ],
        },
      },
    },
  };
}

/** The Job owns the Secret, so whatever removes the one removes the other. */
export function secretManifest(name: string, jobUid: string, token: string): object {
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name, labels: LABELS, ownerReferences: [{ apiVersion: 'batch/v1', kind: 'Job', name, uid: jobUid }] },
    immutable: true,
    stringData: { token },
  };
}
