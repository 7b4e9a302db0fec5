/** What `tune` leaves in its folder, beside the library's record of the trials. */
import { isDeepStrictEqual } from 'node:util';
import { SEARCH_FILE } from '../../estimator/choosing/tune/journal.ts';
import { exists, join, replaceFile, stat } from '../../storage/index.ts';
import { jobText, readJobFile } from '../job/file.ts';
import { JOB_VERSION, type Job } from '../job/format.ts';

export const SEARCH_FILES = { base: 'job.searched.yaml', best: 'best.yaml' } as const;

/** The library cannot tell that a resumed search would train something else, so the job is compared here. */
export async function refuseOtherSearch(out: string, job: Job, resume: boolean | undefined): Promise<void> {
  if ((await stat(out))?.kind === 'file') throw new Error(`${out} is a file. --out takes a folder.`);
  if (!(await exists(join(out, SEARCH_FILE)))) {
    if (!(await exists(join(out, SEARCH_FILES.best)))) return;
    throw new Error(`${out} holds a ${SEARCH_FILES.best} that tune did not write. Give another --out.`);
  }
  if (!resume) throw new Error(`${out} holds an earlier search. Give another --out, or --resume to continue it.`);
  const path = join(out, SEARCH_FILES.base);
  const [before, now] = [(await readJobFile(path)).job, job].map(essenceOf);
  const other = Object.keys({ ...before, ...now }).find((key) => !isDeepStrictEqual(before[key], now[key]));
  if (other === undefined) return;
  throw new Error(`The search in ${out} began with another "${other}". Give --config ${path}, or another --out.`);
}

/** Omits `out`, so that training from the file cannot write into the search's folder by accident. */
export async function saveJob(folder: string, name: string, { out: _out, ...job }: Job): Promise<string> {
  const path = join(folder, name);
  await replaceFile(path, jobText({ version: JOB_VERSION, ...job }));
  return path;
}

function essenceOf({ out: _out, cluster: _cluster, version: _version, ...job }: Job): Record<string, unknown> {
  return job;
}
