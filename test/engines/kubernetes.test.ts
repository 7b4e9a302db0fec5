// A control plane without nodes: the Job's Pods are created but never run. The test starts executors in their place.
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { Cluster } from 'shardfit';
import { beforeAll, expect, test } from 'vitest';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { ENGINES, eventually, killDriverOf, run, workspace } from './daemons.ts';

const { folder, start } = workspace();
const options = { image: 'shardfit:test', executors: 2, namespace: 'training' };
const list = (kinds: string) => JSON.parse(run(`kubectl get ${kinds} --namespace=training --output=json`)).items;
const nothingIsLeft = () => expect(list('jobs,pods,secrets')).toEqual([]);
const hasPods = () => expect(list('pods')).toHaveLength(2);

beforeAll(async () => {
  process.env.PATH = `${ENGINES}/kubernetes/bin:${process.env.PATH}`;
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
    controllers: 'job,serviceaccount,garbagecollector',
  });
  run('kubectl create namespace training');
  await eventually(() => expect(list('serviceaccounts')).toHaveLength(1));
});

test("the Job's Pods have what an executor needs to join, and stop removes everything", async () => {
  const starting = Cluster.kubernetes({
    ...options,
    threads: 2,
    memory: '2GB',
    tls: true,
    pod: { nodeSelector: { pool: 'spot' } },
    container: { env: [{ name: 'TZ', value: 'UTC' }] },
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
    expect([resources.requests, spec.nodeSelector]).toEqual([{ cpu: '2', memory: '4Gi' }, { pool: 'spot' }]);
    expect(env.slice(0, 2)).toEqual([
      { name: 'SHARDFIT_TOKEN', valueFrom: { secretKeyRef: { name: secret.metadata.name, key: 'token' } } },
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
