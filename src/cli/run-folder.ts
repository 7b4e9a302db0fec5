/** What `train` leaves in its folder, and how the other commands open it. */
import { createHash } from 'node:crypto';
import { exists, join, namesIn, readIfPresent, remove, replaceFile, replaceFolder, stat } from '../storage/index.ts';

export const RUN_FILES = {
  job: 'job.resolved.yaml',
  result: 'result.json',
  settings: 'shardfit.json',
  report: 'summaries/report.html',
} as const;

const WRITTEN_BY_A_RUN =
  /^(job\.resolved\.yaml|result\.json|shardfit\.(json|onnx)|model\.json|weights\.bin|step-\d+.*\.ckpt)$/;

const KEPT_PREFIX = 'previous-run-';
const KEPT_NAME = new RegExp(`^${KEPT_PREFIX}[\\da-f]{12}$`);

export interface RunFolderFlags {
  readonly resume?: boolean;
  readonly overwrite?: boolean;
}

export async function refuseEarlierRun(out: string, { resume, overwrite }: RunFolderFlags): Promise<void> {
  if (resume && overwrite) throw new Error('--resume continues a run and --overwrite replaces it. Give one of them.');
  const found = await stat(out);
  if (!found) return;
  if (found.kind !== 'folder') throw new Error(`${out} is a file. --out takes a folder.`);
  const resumable = await exists(join(out, RUN_FILES.job));
  const taken = (await namesIn(out)).find((name) => WRITTEN_BY_A_RUN.test(name));
  if (taken === undefined || overwrite || (resume && resumable)) return;
  throw new Error(
    resumable
      ? `${out} holds an earlier run. Give another --out, --resume to continue it, or --overwrite to replace it.`
      : `${out} holds a ${taken} that train did not write. Give another --out, or --overwrite to replace it.`,
  );
}

export async function refuseEarlierFile(path: string, { overwrite }: RunFolderFlags): Promise<void> {
  const found = await stat(path);
  if (!found) return;
  if (found.kind === 'folder') throw new Error(`${path} is a folder. Give the name of a file.`);
  if (!overwrite) throw new Error(`${path} exists. Give another name, or --overwrite to replace it.`);
}

export async function requireModelIn(dir: string): Promise<void> {
  if (await exists(join(dir, RUN_FILES.settings))) return;
  if (await exists(join(dir, RUN_FILES.job))) {
    throw new Error(`The run in ${dir} has saved no model yet. Finish it: shardfit train --resume --out ${dir}`);
  }
  const found = await stat(dir);
  const state = !found ? 'does not exist' : found.kind === 'folder' ? 'holds no model' : 'is a file';
  throw new Error(`${dir} ${state}. The first argument is the folder that train wrote.`);
}

/**
 * The old model stays in use until the next run saves its own, so its job and scores are kept in a subfolder. The
 * subfolder is named after the model's hash, so it stops applying at the moment when the model is replaced.
 */
async function keptFolderOf(dir: string): Promise<string | undefined> {
  const settings = await readIfPresent(join(dir, RUN_FILES.settings));
  return settings && join(dir, KEPT_PREFIX + createHash('sha256').update(settings).digest('hex').slice(0, 12));
}

/** The path of the job that made the folder's model, and whether a later run has started but saved no model yet. */
export async function jobOfModelIn(dir: string): Promise<{ path: string; isSuperseded: boolean }> {
  const kept = await keptFolderOf(dir);
  const isSuperseded = kept !== undefined && (await exists(kept));
  return { path: join(isSuperseded ? kept : dir, RUN_FILES.job), isSuperseded };
}

export async function beginRun(out: string, jobText: string): Promise<void> {
  const kept = await keptFolderOf(out);
  if (kept && !(await exists(kept))) {
    const files: [string, Buffer][] = [];
    for (const name of [RUN_FILES.job, RUN_FILES.result]) {
      const bytes = await readIfPresent(join(out, name));
      if (bytes) files.push([name, bytes]);
    }
    await replaceFolder(kept, files);
  }
  await remove(join(out, RUN_FILES.result));
  await replaceFile(join(out, RUN_FILES.job), jobText);
}

/** Call it once the run's model is saved. */
export async function endRun(out: string, resultText: string): Promise<void> {
  await replaceFile(join(out, RUN_FILES.result), resultText);
  for (const name of await namesIn(out)) if (KEPT_NAME.test(name)) await remove(join(out, name));
}
