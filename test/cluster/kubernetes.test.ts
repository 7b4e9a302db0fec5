// A script stands in for kubectl. test/managers has the real control plane.
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { hostname, tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { executorScript } from '../../src/cluster/launchers/installation.ts';
import { driverPod, refusalIn } from '../../src/cluster/launchers/kubernetes.ts';
import { jobManifest } from '../../src/cluster/launchers/kubernetes-manifests.ts';
import { PATIENTLY } from './harness.ts';

const base = { image: 'shardfit', executors: 1, host: '127.0.0.1' };

/** It keeps what it is given in files, and has `refusal` as an event of the Job. */
function standIn(refusal = '') {
  const folder = mkdtempSync(join(tmpdir(), 'shardfit-kubectl-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true, maxRetries: 5 }));
  const script = `#!/bin/sh
    cd '${folder}' || exit 1
    case "$1 $2" in
      create*) { cat; echo; } >> created; printf job-uid ;;
      delete*) echo "$@" >> deleted ;;
      'get pods') echo '${hostname()},pod-uid,127.0.0.1,' ;;
      'get events') touch watched; printf '{"items":[{"involvedObject":{"name":"%s"},"reason":"FailedCreate","message":"%s"}]}' \\
        "$(grep -o 'shardfit-[0-9a-f]*' created | head -n 1)" '${refusal}' ;;
    esac`;
  writeFileSync(join(folder, 'kubectl'), script, { mode: 0o755 });
  const lines = (name) => readFileSync(join(folder, name), 'utf8').trim().split('\n');
  return { kubectl: join(folder, 'kubectl'), lines, created: () => lines('created').map((line) => JSON.parse(line)) };
}

function inPod() {
  vi.stubEnv('KUBERNETES_SERVICE_HOST', '127.0.0.1');
  onTestFinished(() => void vi.unstubAllEnvs());
}

function podOf(options) {
  const request = { executors: 1, url: '', token: '', executorArguments: ['--threads=2'], onEnded() {} };
  return JSON.parse(JSON.stringify(jobManifest('job', { ...base, ...options }, request))).spec.template.spec;
}

test("a Pod's executor fails after a hand-over, so that it is replaced, and succeeds when it is stopped", async () => {
  inPod();
  const { kubectl, created } = standIn();
  const starting = BaseCluster.kubernetes({ ...base, kubectl });
  await vi.waitFor(() => expect(created()).toHaveLength(2), PATIENTLY);
  const [job, secret] = created();
  expect(job.metadata.ownerReferences).toEqual([{ apiVersion: 'v1', kind: 'Pod', name: hostname(), uid: 'pod-uid' }]);
  const [{ args, env }] = job.spec.template.spec.containers;
  const variables = Object.fromEntries(env.map(({ name, value }) => [name, value ?? secret.stringData.token]));
  const startPod = () => spawn(process.execPath, [executorScript(), ...args], { env: variables, stdio: 'inherit' });

  const first = startPod();
  const cluster = await starting;
  onTestFinished(() => cluster.stop());
  first.kill('SIGTERM');
  const [code] = await once(first, 'exit');
  expect(code).toBe(75);
  expect(job.spec.podFailurePolicy.rules[1]).toMatchObject({ action: 'Ignore', onExitCodes: { values: [code] } });

  const ended = once(startPod(), 'exit');
  await vi.waitFor(() => expect(cluster.executors).toMatchObject([{ id: 1 }]), PATIENTLY);
  await cluster.stop();
  expect(await ended).toEqual([0, null]);
});

test('a driver that exits removes its Job first', () => {
  const { kubectl, lines } = standIn();
  const entry = JSON.stringify(new URL('../../dist/src/cluster/base-cluster.js', import.meta.url));
  const source = `import { BaseCluster as Cluster } from ${entry};
    import { existsSync } from 'node:fs';
    setInterval(() => existsSync(${JSON.stringify(join(kubectl, '../watched'))}) && process.exit(), 10);
    await Cluster.kubernetes(${JSON.stringify({ ...base, kubectl, startTimeoutSeconds: 20 })});`;
  expect(spawnSync(process.execPath, ['--input-type=module', '--eval', source]).status).toBe(0);
  expect(lines('deleted')[0]).toMatch(/^delete job\/shardfit-\w+ secret\/shardfit-\w+ .*--wait=false/);
});

test('a Pod of the same name at another address is no owner', async () => {
  inPod();
  const warn = vi.spyOn(process, 'emitWarning').mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  const other = `${hostname()},other,203.0.113.9,\n`;
  expect(await driverPod(async () => `${other}job-0-x,ours,127.0.0.1,${hostname()}\n`)).toMatchObject({ uid: 'ours' });
  expect(warn).not.toHaveBeenCalled();
  expect(await driverPod(async () => other)).toBeUndefined();
  expect(warn).toHaveBeenCalledWith(expect.stringMatching(/will outlive this Pod.*No Pod/));
});

test('a refusal ends the wait, in the words of Kubernetes', async () => {
  const { kubectl, lines } = standIn('pods is forbidden: violates PodSecurity');
  const starting = BaseCluster.kubernetes({ ...base, kubectl, startTimeoutSeconds: 3600 });
  await expect(starting).rejects.toThrow('refuses the executors: pods is forbidden: violates PodSecurity');
  expect(lines('deleted')).toHaveLength(1);
});

const forbidden = 'Error creating: pods "job-0-" is forbidden:';
const quota = `${forbidden} exceeded quota: q, requested: cpu=2,memory=1Gi, used:`;

test.each([
  [true, 'FailedCreate', `${forbidden} failed quota: q: must specify memory for: executor`],
  [true, 'FailedCreate', 'Error creating: admission webhook "policy" denied the request: no'],
  [true, 'FailedCreate', `${quota} cpu=0,memory=0, limited: cpu=1,memory=1Mi`],
  [false, 'FailedCreate', `${quota} cpu=500m,memory=0, limited: cpu=2,memory=1Mi`],
  [
    false,
    'FailedCreate',
    `${forbidden} error looking up service account a/default: serviceaccount "default" not found`,
  ],
  [false, 'FailedCreate', 'Error creating: Internal error occurred: failed calling webhook "policy"'],
  [true, 'Failed', 'Failed to pull image "x:1": rpc error: code = NotFound desc = x:1: not found'],
  [false, 'Failed', 'Failed to pull image "x:1": 429 Too Many Requests'],
  [true, 'Failed', 'Error: container has runAsNonRoot and image will run as root'],
  [false, 'Failed', 'Error: secret "job" not found'],
  [false, 'FailedScheduling', '0/3 nodes are available: 3 Insufficient cpu.'],
])('it is %s that no wait will mend %s: %s', (isFinal, reason, message) => {
  const events = JSON.stringify({ items: [{ involvedObject: { name: 'job-0-abcde' }, reason, message }] });
  expect(refusalIn(events, 'job')).toEqual(isFinal ? expect.stringContaining(message) : undefined);
  expect(/runAsUser/.test(refusalIn(events, 'job') ?? '')).toBe(message.includes('runAsNonRoot'));
  expect(refusalIn(events, 'another')).toBeUndefined();
});

test("the user's fields are merged with those that the restricted policy and the executor need", () => {
  const pod = podOf({
    threads: 2,
    memory: '2GB',
    pod: { securityContext: { fsGroup: 7 }, containers: [{ name: 'proxy' }] },
    container: {
      args: ['--wait=600'],
      resources: { limits: { 'ephemeral-storage': '9Gi' } },
      securityContext: { capabilities: { add: ['NET_BIND_SERVICE'] } },
    },
  });
  expect(pod).toMatchObject({
    securityContext: { fsGroup: 7, runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
    containers: [
      {
        args: ['--threads=2', '--wait=600'],
        resources: {
          requests: { cpu: '2', memory: '4096Mi' },
          limits: { memory: '4096Mi', 'ephemeral-storage': '9Gi' },
        },
        securityContext: {
          allowPrivilegeEscalation: false,
          capabilities: { drop: ['ALL'], add: ['NET_BIND_SERVICE'] },
        },
      },
      { name: 'proxy' },
    ],
  });
});

test("our fields give way where they would contradict the user's", () => {
  const container = { resources: { requests: { memory: '9Gi' } }, securityContext: { privileged: true, runAsUser: 0 } };
  const { securityContext, containers } = podOf({ memory: '2GB', container });
  expect(securityContext.runAsNonRoot).toBe(false);
  expect(containers[0].securityContext).toEqual(container.securityContext);
  expect(containers[0].resources).toEqual({ requests: { cpu: '1', memory: '9Gi' }, limits: {} });
});
