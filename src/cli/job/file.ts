/** Reads and writes jobs as YAML, of which JSON is a subset. */

import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, stringify } from 'yaml';
import { dirname, read, resolve, stat } from '../../storage/index.ts';
import { JobError, type KeyPath } from './error.ts';
import { checkJob, type Job } from './format.ts';

const MAX_BYTES = 2 ** 18;
const MAX_DEPTH = 32;

export interface JobFile {
  /** Its paths are absolute. */
  readonly job: Job;
  /** The position of a key, as `job.yaml:12:3`, or of its nearest ancestor that the file has. */
  locate(path: KeyPath): string;
}

/** What a file is meant to hold. */
interface Kind<Value> {
  readonly noun: string;
  /** Completes "A job is". */
  readonly form: string;
  /** A `JobError` from this is reported with its line and column. */
  check(value: unknown): Value;
}

export async function readJobFile(path: string): Promise<JobFile> {
  const { value: job, locate } = await readYamlFile(path, {
    noun: 'job',
    form: 'keys with values, such as "data:" and "features:"',
    check: (value) => withPathsFrom(dirname(path), checkJob(value)),
  });
  return { job, locate };
}

export async function readYamlFile<Value>(
  path: string,
  { noun, form, check }: Kind<Value>,
): Promise<{ value: Value } & Pick<JobFile, 'locate'>> {
  const lineCounter = new LineCounter();
  const document = parseDocument(await textOf(path, noun), { lineCounter, prettyErrors: false, merge: true });
  const placeOf = (offset: number): string => {
    const { line, col } = lineCounter.linePos(offset);
    return `${path}:${line}:${col}`;
  };
  const locate = (keys: KeyPath): string => placeOf(offsetOf(document, keys));
  const [problem] = [...document.errors, ...document.warnings];
  if (problem?.code === 'MULTIPLE_DOCS')
    throw new Error(`${placeOf(problem.pos[0])}: a second document starts here. Keep one ${noun} in a file.`);
  if (problem) throw new Error(`${placeOf(problem.pos[0])}: this is not valid YAML: ${problem.message}.`);
  if (!isMap(document.contents)) throw new Error(`${path} holds no ${noun}. A ${noun} is ${form}.`);
  try {
    return { value: check(withoutBlanks(document.toJS(), [])), locate };
  } catch (cause) {
    throw new Error(`${cause instanceof JobError ? locate(cause.path) : path}: ${(cause as Error).message}`, { cause });
  }
}

export function jobText(job: Job): string {
  return stringify(job, { aliasDuplicateObjects: false });
}

export function withPathsFrom(folder: string, job: Job): Job {
  const absolute = (path: string): string => (path.startsWith('file://') ? path : resolve(path, folder));
  const { out, model, data } = job;
  const files = (key: 'train' | 'validation'): object | undefined => {
    const paths = data?.[key];
    return paths === undefined
      ? undefined
      : { [key]: typeof paths === 'string' ? absolute(paths) : paths.map(absolute) };
  };
  return {
    ...job,
    ...(out && { out: absolute(out) }),
    ...(typeof model === 'string' && { model: absolute(model) }),
    ...(data && { data: { ...data, ...files('train'), ...files('validation') } }),
  };
}

async function textOf(path: string, noun: string): Promise<string> {
  const found = await stat(path);
  if (!found) throw new Error(`The ${noun} file ${path} does not exist.`);
  if (found.size > MAX_BYTES)
    throw new Error(
      `${path} is larger than a ${noun} file may be (256 kB). Data goes before the flags, not after one.`,
    );
  const bytes = await read(path);
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch (cause) {
    throw new Error(`${path} is not UTF-8 text. Save it as UTF-8.`, { cause });
  }
}

/** A section whose keys are all commented out reads as null, and so counts as absent. */
function withoutBlanks(value: unknown, path: KeyPath): unknown {
  if (path.length > MAX_DEPTH)
    throw new JobError(path, `a job may nest ${MAX_DEPTH} levels deep, and no part may contain itself.`);
  if (Array.isArray(value)) return value.map((item, index) => withoutBlanks(item, [...path, index]));
  if (typeof value !== 'object' || value === null) return value;
  const entries = Object.entries(value).filter(([, item]) => item !== null || path.length > 0);
  return Object.fromEntries(entries.map(([key, item]) => [key, withoutBlanks(item, [...path, key])]));
}

function offsetOf(document: Document, path: KeyPath): number {
  let node: unknown = document.contents;
  let offset = 0;
  for (const key of path) {
    if (isAlias(node)) node = node.resolve(document);
    const pair = isMap(node)
      ? node.items.find((item) => isScalar(item.key) && String(item.key.value) === key)
      : undefined;
    const named = isSeq(node) ? node.items[key as number] : pair?.key;
    if (!isNode(named) || !named.range) break;
    offset = named.range[0];
    node = pair ? pair.value : named;
  }
  return offset;
}
