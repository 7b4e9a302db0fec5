import { z } from 'zod';
import { read } from '../../src/storage/index.ts';
import { formatVersionOf, refuseNewerVersion } from './versions.ts';

/** A fitted transformer as JSON. The other keys belong to its format. */
export interface StoredTransformer {
  readonly format: string;
  readonly version: number;
}

const header = z.object({ format: z.string().startsWith('shardfit.'), version: z.int().positive() });

export function stored<State extends object>(kind: string, state: State): StoredTransformer & State {
  return { format: `shardfit.${kind}`, version: formatVersionOf(kind), ...state };
}

/** `source` is the subject of error messages: a path, or a description of the JSON. */
export function parseStored<State>(kind: string, schema: z.ZodType<State>, json: unknown, source = 'The JSON'): State {
  const { data: found } = header.safeParse(json);
  if (found?.format !== `shardfit.${kind}`) {
    const actual = found ? `: its format is ${found.format.slice('shardfit.'.length)}` : '';
    throw new TypeError(`${source} is not a saved ${kind}${actual}.`);
  }
  refuseNewerVersion(kind, found.version, source);
  const parsed = schema.safeParse(json);
  if (parsed.success) return parsed.data;
  const [{ path, message }] = parsed.error.issues;
  throw new TypeError(`${source} is a damaged ${kind}, at "${z.core.toDotPath(path)}": ${message}.`);
}

export async function readStored<State>(kind: string, schema: z.ZodType<State>, path: string): Promise<State> {
  const text = new TextDecoder().decode(await read(path));
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch (cause) {
    throw new TypeError(`${path} is not a saved ${kind}: it is not complete JSON.`, { cause });
  }
  return parseStored(kind, schema, json, path);
}
