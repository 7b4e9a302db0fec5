import { command, type ManagerOptions, managerSchema, text } from '../options.ts';
import { TOKEN_VARIABLE } from '../protocol.ts';
import { requestedMebibytes } from '../resources.ts';
import { executorScript } from './installation.ts';
import { type ExecutorJob, type Launcher, type LaunchRequest, managerDefaults } from './launcher.ts';
import { requireProgram } from './program.ts';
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
