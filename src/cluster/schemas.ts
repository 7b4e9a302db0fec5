import { isAbsolute } from 'node:path';
import { z } from 'zod';

const count = z.int().min(1);
const seconds = z.number().positive().max(1_000_000);
const text = z.string().min(1);
const size = z.union([z.number().min(1), text]);
const pem = z.union([text, z.instanceof(Buffer)]);

const common = {
  executors: count,
  minExecutors: count,
  maxFailures: z.int().min(0),
  failureWindowSeconds: seconds,
  heartbeatTimeoutSeconds: seconds,
  startTimeoutSeconds: seconds,
};
const resources = { threads: count, memory: size };
const network = { host: text, port: z.int().min(0).max(65535), advertise: text, tls: z.boolean() };

export const localSchema = z.strictObject({ ...common, ...resources }).partial();

export const listenSchema = z
  .strictObject({
    ...common,
    ...network,
    maxExecutors: count,
    // Checked by `checkToken`, whose message does not quote the value.
    token: z.custom<string>(),
    tls: z.union([z.boolean(), z.strictObject({ cert: pem, key: pem })]),
    onListening: z.custom<(url: string) => unknown>((value) => typeof value === 'function', 'must be a function'),
  })
  .partial();

const engine = z
  .strictObject({ ...common, ...resources, ...network, memoryOverhead: size, executorAdvertise: text })
  .partial()
  .extend({ executors: count });
const command = {
  args: z.array(z.string()).readonly().optional(),
  node: text.optional(),
  packageDir: text.refine(isAbsolute, 'must be an absolute path').optional(),
};
const fields = z.record(z.string(), z.unknown());

export const sparkSchema = engine.extend({
  ...command,
  master: text,
  conf: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
  sparkSubmit: text.optional(),
  packages: z.array(text).readonly().optional(),
});

export const slurmSchema = engine.extend({ ...command, srun: text.optional() });

export const kubernetesSchema = engine.extend({
  image: text,
  namespace: text.optional(),
  context: text.optional(),
  pod: fields.optional(),
  container: fields.optional(),
  kubectl: text.optional(),
});
