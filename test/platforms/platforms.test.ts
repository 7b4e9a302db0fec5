// Other systems' paths through shardfit, on this one. Their own builds of the native packages do not run here.
import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { explainOnnxFailure } from '../../src/platform/musl.ts';

const pathTo = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const PENGUINS = pathTo('../../node_modules/@observablehq/sample-datasets/penguins.csv');
const folder = mkdtempSync(join(tmpdir(), 'shardfit-platforms-'));
afterAll(() => rmSync(folder, { recursive: true }));

async function runOn(system: string) {
  const env = { ...process.env, PRETEND: system, NODE_OPTIONS: `--import=${new URL('pretend.mjs', import.meta.url)}` };
  const args = [pathTo('program.mjs'), PENGUINS, join(folder, system)];
  const { stdout, stderr } = await promisify(execFile)(process.execPath, args, { env, timeout: 110_000 });
  return { explanation: stdout, stderr, ...JSON.parse(stdout.slice(stdout.lastIndexOf('\n{'))) };
}

describe.runIf(process.platform === 'linux' && process.arch === 'x64')(
  'with shardfit told that it is elsewhere',
  () => {
    let alpine;
    beforeAll(async () => {
      alpine = await runOn('linux-x64-musl');
    });

    test.each([
      ['darwin', 'arm64', /"\/absent\/srun" was not found/],
      [
        'win32',
        'x64',
        /^shardfit runs \/absent\/srun through a POSIX shell, which Windows lacks\. .*Cluster\.listen\.$/,
      ],
    ])('%s on %s trains with ONNX Runtime over TCP, recovers, saves and serves', async (platform, arch, onEngine) => {
      const result = await runOn(`${platform}-${arch}`);
      expect(result.explanation).toMatch(new RegExp(`^Back end: ONNX Runtime .*${platform} on ${arch}`, 'm'));
      expect(result.channels).toEqual(Array(2).fill({ unixSockets: false, sharedMemory: false }));
      expect(result.ids).toContain(2);
      expect(result.accuracy).toBeGreaterThan(0.95);
      expect(result.weights).toEqual(alpine.weights.map((weight) => expect.closeTo(weight, 4)));
      expect(result.served.prediction[2]).toBeGreaterThan(0.9);
      expect(result.onEngine).toMatch(onEngine);
    });

    test('a native fit needs no ONNX Runtime, and takes the faster channels', () => {
      expect(alpine.explanation).toMatch(/^Back end: native/m);
      expect(alpine.channels).toEqual(Array(2).fill({ unixSockets: true, sharedMemory: true }));
    });

    test('on musl, an executor and a predictor say in one line that ONNX Runtime needs glibc', () => {
      const line = /^ONNX Runtime needs glibc.*Alpine.*node:22-slim\.(\n {2}on executor.*)?$/;
      expect(alpine.onOnnx).toMatch(line);
      expect(alpine.served).toMatch(line);
      expect(alpine.stderr).not.toContain('crashed');
    });

    test("with glibc, the loader's own error stays", () => {
      expect(() => explainOnnxFailure(new Error('invalid ELF header'))).toThrow(/^invalid ELF header$/);
    });
  },
);
