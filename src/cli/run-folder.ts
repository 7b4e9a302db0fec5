/** What `train` leaves in its folder, and how the other commands open it. */
import { existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';

export const RUN_FILES = {
  job: 'job.resolved.yaml',
  result: 'result.json',
  settings: 'shardfit.json',
  report: join('summaries', 'report.html'),
} as const;

const WRITTEN_BY_A_RUN =
  /^(job\.resolved\.yaml|result\.json|shardfit\.json|model\.json|weights\.bin|step-\d+.*\.ckpt)$/;

export interface RunFolderFlags {
  readonly resume?: boolean;
  readonly overwrite?: boolean;
}

export function refuseEarlierRun(out: string, { resume, overwrite }: RunFolderFlags): void {
  if (resume && overwrite) throw new Error('--resume continues a run and --overwrite replaces it. Give one of them.');
  if (!existsSync(out)) return;
  if (!statSync(out).isDirectory()) throw new Error(`${out} is a file. --out takes a folder.`);
  const resumable = existsSync(join(out, RUN_FILES.job));
  const taken = readdirSync(out).find((name) => WRITTEN_BY_A_RUN.test(name));
  if (taken === undefined || overwrite || (resume && resumable)) return;
  throw new Error(
    resumable
      ? `${out} holds an earlier run. Give another --out, --resume to continue it, or --overwrite to replace it.`
      : `${out} holds a ${taken} that train did not write. Give another --out, or --overwrite to replace it.`,
  );
}

export function refuseEarlierFile(path: string, { overwrite }: RunFolderFlags): void {
  if (!existsSync(path)) return;
  if (statSync(path).isDirectory()) throw new Error(`${path} is a folder. Give the name of a file.`);
  if (!overwrite) throw new Error(`${path} exists. Give another name, or --overwrite to replace it.`);
}

export function requireModelIn(dir: string): void {
  if (existsSync(join(dir, RUN_FILES.settings))) return;
  if (existsSync(join(dir, RUN_FILES.job))) {
    throw new Error(`The run in ${dir} has saved no model yet. Finish it: shardfit train --resume --out ${dir}`);
  }
  const state = !existsSync(dir) ? 'does not exist' : statSync(dir).isDirectory() ? 'holds no model' : 'is a file';
  throw new Error(`${dir} ${state}. The first argument is the folder that train wrote.`);
}
