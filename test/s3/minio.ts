import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { condaEnvironment } from '../interop/conda.ts';
import { freePort } from '../ports.ts';

export const KEYS = { accessKeyId: 'dummy-access-key', secretAccessKey: 'dummy-secret-key' };

/** Points this process and its children at the port, and leaves the SDK no other source of settings or credentials. */
export function aimAt(port: number) {
  for (const name of Object.keys(process.env)) if (name.startsWith('AWS_')) delete process.env[name];
  Object.assign(process.env, {
    AWS_ENDPOINT_URL: `http://127.0.0.1:${port}`,
    AWS_ACCESS_KEY_ID: KEYS.accessKeyId,
    AWS_SECRET_ACCESS_KEY: KEYS.secretAccessKey,
    AWS_EC2_METADATA_DISABLED: 'true',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
    AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED: 'true',
  });
}

export async function startMinio() {
  const program = join(condaEnvironment('minio', ['minio-server=2025.01.20.14.49.07']), 'bin/minio');
  const home = mkdtempSync(join(tmpdir(), 'shardfit-minio-'));
  const port = await freePort();
  const server = spawn(program, ['server', '--quiet', '--address', `127.0.0.1:${port}`, join(home, 'data')], {
    env: {
      HOME: home,
      MINIO_ROOT_USER: KEYS.accessKeyId,
      MINIO_ROOT_PASSWORD: KEYS.secretAccessKey,
      MINIO_UPDATE: 'off',
      MINIO_CALLHOME_ENABLE: 'off',
      MINIO_BROWSER: 'off',
    },
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const ended = once(server, 'exit');
  const kill = () => server.kill('SIGKILL');
  process.once('exit', kill);
  const stop = async () => {
    kill();
    await ended;
    rmSync(home, { recursive: true, force: true });
  };
  for (let tries = 0; tries < 600 && server.exitCode === null; tries++) {
    const answer = await fetch(`http://127.0.0.1:${port}/minio/health/cluster`).catch(() => undefined);
    if (answer?.ok) return { port, stop };
    await sleep(100);
  }
  await stop();
  throw new Error('MinIO did not start.');
}
