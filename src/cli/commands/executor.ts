import { type ExecutorOptions, runExecutor } from '../../executor/run.ts';
import { EXIT, messageOf, Stopped } from '../failure.ts';

type ExecutorFlags = Omit<ExecutorOptions, 'tls' | 'waitSeconds'> & { readonly ca?: string; readonly wait?: number };

export async function executor({ ca, wait, ...options }: ExecutorFlags): Promise<void> {
  await runExecutor({ ...options, tls: { caFile: ca }, waitSeconds: wait }).catch((cause) => {
    const isMistake = cause instanceof TypeError || cause instanceof RangeError;
    throw isMistake ? cause : new Stopped(messageOf(cause), EXIT.failed, { cause });
  });
}
