import { dirname, join } from 'node:path';
import { command, type ManagerOptions, managerSchema, text } from '../options.ts';
import { TOKEN_VARIABLE } from '../protocol.ts';
import { requestedMebibytes } from '../resources.ts';
import { executorScript } from './installation.ts';
import { type ExecutorJob, type Launcher, type LaunchRequest, managerDefaults } from './launcher.ts';
import { outputOf, requireProgram } from './program.ts';
import { RESTARTING, submit } from './submission.ts';

export interface SlurmClusterOptions extends ManagerOptions {
  /** More arguments for srun, such as '--partition=short'. */
  readonly args?: readonly string[];
  /** Default: the one on the PATH. */
  readonly srun?: string;
  /** Node on the compute nodes. Default: the driver's path. */
  readonly node?: string;
  /** The absolute path of shardfit on the compute nodes. Default: the driver's path. */
  readonly packageDir?: string;
}

/** srun uses only the last --export, so the token's variable is added to the user's. */
function exportingToken(args: readonly string[]): string[] {
  return args.map((arg, index) => {
    const [, flag, list] = /^(--export=)(.*)$/s.exec(arg) ?? (args[index - 1] === '--export' ? [arg, '', arg] : []);
    if (list === undefined || /(^|,)ALL(,|$)/i.test(list)) return arg;
    return `${flag}${TOKEN_VARIABLE}${/^(NONE|NIL|)$/i.test(list) ? '' : `,${list}`}`;
  });
}

/**
 * Whether the job lost its nodes, to another job or to a failure. Slurm itself requeues only batch jobs.
 * Pre-emption with a grace time prints the same lines as `scancel`, so the controller is asked.
 */
async function wasPreempted(srun: string, output: string): Promise<boolean> {
  const [, job] = /STEP (\d+)\.\d+ ON \S+ CANCELLED/.exec(output) ?? [];
  if (job === undefined) return output.includes('Node failure on') && !output.includes('Job step aborted');
  const query = ['--noheader', '--states=all', `--jobs=${job}`, '--Format=PreemptTime'];
  // The time is "N/A" for a job that was cancelled, or reached its time limit.
  return /^\d/.test(await outputOf(join(dirname(srun), 'squeue'), query).catch(() => ''));
}

async function start(request: LaunchRequest, options: SlurmClusterOptions): Promise<ExecutorJob> {
  const { srun = 'srun', node = process.execPath, threads = 1, memory, memoryOverhead, args = [] } = options;
  await requireProgram(srun, "Run on one of Slurm's login or compute nodes, or set the `srun` option.");
  // srun rejects a second memory option, so the user's takes precedence.
  const asksForMemory = memory && !args.some((arg) => /^--mem(-per-[cg]pu)?(=|$)/.test(arg));
  return submit(
    [
      srun,
      '--job-name=shardfit',
      `--ntasks=${request.executors}`,
      `--cpus-per-task=${threads}`,
      ...(asksForMemory ? [`--mem-per-cpu=${Math.ceil(requestedMebibytes(memory, memoryOverhead) / threads)}M`] : []),
      // The other tasks keep running when a task or a node is lost.
      ...['--kill-on-bad-exit=0', '--wait=0', '--no-kill'],
      ...['--export=ALL', '--mpi=none', '--input=none'],
      ...exportingToken(args),
      ...RESTARTING,
      node,
      executorScript(options.packageDir),
      ...request.executorArguments,
    ],
    request,
    (output) => wasPreempted(srun, output),
  );
}

/** One Slurm task for each executor. The nodes need Node and shardfit, as from a shared home folder. @internal */
export const slurm: Launcher<SlurmClusterOptions> = {
  name: 'slurm',
  schema: managerSchema.extend({ ...command, srun: text.optional() }),
  replacementSeconds: 15,
  choose: (options) =>
    managerDefaults({ ...options, threads: options.threads ?? (Number(process.env.SLURM_CPUS_PER_TASK) || 1) }),
  start,
};
