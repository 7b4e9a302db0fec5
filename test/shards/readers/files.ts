import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { afterAll } from 'vitest';
import type { XShards } from '../../../src/index.ts';
import { useCluster } from '../harness.ts';

/** A cluster and a folder for the calling file. */
export function useFiles(clusterOptions = {}) {
  const shared = useCluster(clusterOptions);
  const root = mkdtempSync(join(tmpdir(), 'shardfit-files-'));
  afterAll(() => rmSync(root, { recursive: true }));
  let made = 0;
  const folder = (files: Record<string, string | Uint8Array> = {}) => {
    const path = join(root, `${made++}`);
    mkdirSync(path);
    for (const [name, content] of Object.entries(files)) {
      mkdirSync(dirname(join(path, name)), { recursive: true });
      writeFileSync(join(path, name), content);
    }
    return path;
  };
  const file = (content: string | Uint8Array, name = 'data.csv') => join(folder({ [name]: content }), name);
  /** What a reader makes of a path, as plain values. */
  const load = async (reader, path, options = {}) => {
    const warnings: string[] = [];
    const shards = await reader(path, { ...shared, onWarning: ({ message }) => warnings.push(message), ...options });
    return { ...(await contentOf(shards)), warnings };
  };
  return { shared, folder, file, load };
}

export async function contentOf(shards: XShards) {
  const table = await shards.collect();
  const { fields } = table.schema;
  return {
    types: Object.fromEntries(fields.map(({ name, type }) => [name, String(type)])),
    columns: Object.fromEntries(fields.map(({ name }, index) => [name, plain(table.getChildAt(index))])),
  };
}

function plain(value) {
  if (value === null || typeof value !== 'object') return value;
  const json = value.toJSON?.() ?? value;
  if (Symbol.iterator in json) return [...json].map(plain);
  return Object.fromEntries(Object.entries(json).map(([key, field]) => [key, plain(field)]));
}
