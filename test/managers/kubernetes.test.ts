// A control plane without nodes: the Job's Pods are created but never run. The test starts executors in their place.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { Cluster } from 'shardfit';
import { beforeAll, expect, test } from 'vitest';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { eventually, killDriverOf, MANAGERS, run, workspace } from './daemons.ts';

const { folder, start } = workspace();
const options = { image: 'shardfit:test', executors: 2, namespace: 'training' };
const list = (kinds: string) => JSON.parse(run(`kubectl get ${kinds} --namespace=training --output=json`)).items;
const nothingIsLeft = () => expect(list('jobs,pods,secrets')).toEqual([]);
const hasPods = () => expect(list('pods')).toHaveLength(2);
const setStatus = (pod: string, status: object) =>
  run(`kubectl patch pod/${pod} --namespace=training --subresource=status --type=merge -p`, JSON.stringify({ status }));

/** Does the kubelet's work for a Pod: runs its executor, and reports how that ends. */
function runPod({ metadata, spec }) {
  const [{ name, image, args, env }] = spec.containers;
  const variables = Object.fromEntries(env.map((entry) => [entry.name, entry.value]));
  variables.SHARDFIT_TOKEN = atob(list('secrets')[0].data.token);
  const child = start(metadata.name, process.execPath, [executorScript(), ...args], variables);
  const reportExit = async () => {
    const [exitCode] = await once(child, 'exit');
    const container = { name, image, imageID: '', ready: false, restartCount: 0, state: { terminated: { exitCode } } };
    setStatus(metadata.name, { phase: exitCode ? 'Failed' : 'Succeeded', containerStatuses: [container] });
  };
  return { child, reportExit };
}

/** Runs a driver as a Pod's is run: as process 1, under the Pod's host name. It ends when its input does. */
function driverInPod(host: string) {
  const entry = JSON.stringify(new URL('../../dist/src/cluster/base-cluster.js', import.meta.url));
  const source = `import { BaseCluster as Cluster } from ${entry};
    process.stdin.resume().on('end', () => process.exit());
    await Cluster.kubernetes(${JSON.stringify(options)});`;
  const command = [
    'sh',
    '-c',
    'hostname "$0" && exec "$@"',
    host,
    process.execPath,
    '--input-type=module',
    '-e',
    source,
  ];
  return spawn('unshare', ['--pid', '--uts', '--kill-child', ...command], {
    env: { ...process.env, KUBERNETES_SERVICE_HOST: '127.0.0.1' },
    stdio: ['pipe', 'inherit', 'inherit'],
  });
}

beforeAll(async () => {
  process.env.PATH = `${MANAGERS}/kubernetes/bin:${process.env.PATH}`;
  process.env.KUBECONFIG = `${folder}/kubeconfig`;
  process.env.KUBECACHEDIR = `${folder}/cache`;
  const token = randomUUID();
  writeFileSync(`${folder}/tokens.csv`, `${token},admin,1,system:masters\n`);
  run('openssl genrsa -out', `${folder}/accounts.key`, '2048');
  const server = 'https://127.0.0.1:6443';
  const config = {
    'current-context': 'test',
    contexts: [{ name: 'test', context: { cluster: 'test', user: 'admin' } }],
    clusters: [{ name: 'test', cluster: { server, 'certificate-authority': `${folder}/certs/apiserver.crt` } }],
    users: [{ name: 'admin', user: { token } }],
  };
  writeFileSync(process.env.KUBECONFIG, JSON.stringify(config));

  const daemon = (name, flags) =>
    start(
      name,
      name,
      Object.entries(flags).map(([flag, value]) => `--${flag}=${value}`),
    );
  daemon('etcd', { 'data-dir': `${folder}/etcd` });
  daemon('kube-apiserver', {
    'etcd-servers': 'http://127.0.0.1:2379',
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'cert-dir': `${folder}/certs`,
    'token-auth-file': `${folder}/tokens.csv`,
    'authorization-mode': 'RBAC',
    'service-account-key-file': `${folder}/accounts.key`,
    'service-account-signing-key-file': `${folder}/accounts.key`,
    'service-account-issuer': server,
    'service-cluster-ip-range': '10.0.0.0/24',
  });
  await eventually(() => run('kubectl get --raw=/readyz'));
  daemon('kube-controller-manager', {
    kubeconfig: process.env.KUBECONFIG,
    'secure-port': 0,
    'leader-elect': false,
    controllers: 'job,serviceaccount,garbagecollector,resourcequota',
  });
  run('kubectl create namespace training');
  run('kubectl label namespace training pod-security.kubernetes.io/enforce=restricted');
  await eventually(() => expect(list('serviceaccounts')).toHaveLength(1));
});

test("the Job's Pods have what an executor needs to join, and stop removes everything", async () => {
  const starting = Cluster.kubernetes({
    ...options,
    threads: 2,
    memory: '2GB',
    tls: true,
    pod: { nodeSelector: { pool: 'spot' } },
    container: {
      env: [{ name: 'TZ', value: 'UTC' }],
      resources: { requests: { 'ephemeral-storage': '1Gi' } },
      securityContext: { runAsUser: 2000 },
    },
  });
  await eventually(() => expect(list('pods,secrets')).toHaveLength(3));
  const [secret] = list('secrets');
  const token = atob(secret.data.token);
  expect(JSON.stringify(list('jobs,pods'))).not.toContain(token);
  expect(list('jobs')).toMatchObject([
    { spec: { completionMode: 'Indexed' }, metadata: { uid: secret.metadata.ownerReferences[0].uid } },
  ]);

  for (const { metadata, spec } of list('pods')) {
    const [{ args, env, resources }] = spec.containers;
    expect([resources.requests, spec.nodeSelector]).toEqual([
      { cpu: '2', memory: '4Gi', 'ephemeral-storage': '1Gi' },
      { pool: 'spot' },
    ]);
    expect(env.slice(0, 3)).toEqual([
      { name: 'SHARDFIT_TOKEN', valueFrom: { secretKeyRef: { name: secret.metadata.name, key: 'token' } } },
      { name: 'SHARDFIT_REPLACEABLE', value: '1' },
      { name: 'TZ', value: 'UTC' },
    ]);
    start(metadata.name, process.execPath, [executorScript(), ...args], { SHARDFIT_TOKEN: token });
  }
  const cluster = await starting;
  expect(cluster.executors).toHaveLength(2);
  await cluster.stop();
  await eventually(nothingIsLeft);
});

test('Pods that never start are shown at the time limit, and removed', async () => {
  await expect(Cluster.kubernetes({ ...options, startTimeoutSeconds: 5 })).rejects.toThrow(/0 of the 2 .*Pending/s);
  await eventually(nothingIsLeft);
});

test("a refused Job fails with the server's own words", () =>
  expect(Cluster.kubernetes({ ...options, pod: { nodeSelecter: {} } })).rejects.toThrow(/unknown field.*nodeSelecter/));

test('a killed driver leaves nothing behind', async () => {
  await killDriverOf(`Cluster.kubernetes(${JSON.stringify(options)})`, hasPods);
  await eventually(nothingIsLeft);
});

test('a pre-empted executor is replaced, and that is not counted as a failure', async () => {
  const starting = Cluster.kubernetes({ ...options, executors: 1 });
  await eventually(() => expect(list('pods,secrets')).toHaveLength(2));
  const { child, reportExit } = runPod(list('pods')[0]);
  const cluster = await starting;
  child.kill('SIGTERM');
  await reportExit();
  await eventually(hasPods);
  const replacement = runPod(list('pods').find(({ status }) => status.phase === 'Pending'));
  await eventually(() => expect(cluster.executors).toMatchObject([{ pid: replacement.child.pid }]));
  expect(list('jobs')[0].status.failed).toBeUndefined();
  await cluster.stop();
  await eventually(nothingIsLeft);
});

test('Pods that the policy forbids end the wait at once, with its words', async () => {
  const starting = Cluster.kubernetes({ ...options, pod: { hostPID: true }, startTimeoutSeconds: 3600 });
  await expect(starting).rejects.toThrow(/refuses the executors: .*violates PodSecurity "restricted.*hostPID/);
  await eventually(nothingIsLeft);
});

test('a quota that is in use is waited for, and one that is too small for any Pod is a refusal', async () => {
  run('kubectl create quota small --namespace=training --hard=cpu=1');
  await eventually(() => expect(list('quota')[0].status.used).toEqual({ cpu: '0' }));
  await expect(Cluster.kubernetes({ ...options, threads: 2 })).rejects.toThrow(/refuses the .*exceeded quota/);
  await expect(Cluster.kubernetes({ ...options, startTimeoutSeconds: 6 })).rejects.toThrow(/No more .*exceeded quota/s);
  run('kubectl delete quota small --namespace=training');
  await eventually(nothingIsLeft);
});

test('a driver that is process 1 of a Pod leaves nothing behind, whether it exits or is killed', async () => {
  const securityContext = {
    runAsNonRoot: true,
    allowPrivilegeEscalation: false,
    capabilities: { drop: ['ALL'] },
    seccompProfile: { type: 'RuntimeDefault' },
  };
  const spec = { hostname: 'trainer', containers: [{ name: 'driver', image: 'driver', securityContext }] };
  run('kubectl run driver --namespace=training --image=driver', `--overrides=${JSON.stringify({ spec })}`);
  setStatus('driver', { phase: 'Running', podIP: '127.0.0.1', podIPs: [{ ip: '127.0.0.1' }] });
  const hasJob = () => expect(list('jobs,pods,secrets')).toHaveLength(5);

  const exiting = driverInPod('trainer');
  await eventually(hasJob).finally(() => exiting.stdin.end());
  await eventually(() => expect(list('jobs,pods,secrets')).toMatchObject([{ metadata: { name: 'driver' } }]));

  const killed = driverInPod('trainer');
  await eventually(hasJob).finally(() => killed.kill('SIGKILL'));
  expect(list('jobs')).toMatchObject([{ metadata: { ownerReferences: [{ kind: 'Pod', name: 'driver' }] } }]);
  run('kubectl delete pod driver --namespace=training');
  await eventually(nothingIsLeft);
});
