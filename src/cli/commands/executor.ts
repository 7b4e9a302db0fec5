import { type ExecutorOptions, runExecutor } from '../../executor/executor.ts';
import { EXIT, messageOf, Stopped } from '../failure.ts';

export async function executor(flags: ExecutorOptions): Promise<void> {
  await runExecutor(flags).catch((cause) => {
    const isMistake = cause instanceof TypeError || cause instanceof RangeError;
    throw isMistake ? cause : new Stopped(messageOf(cause), EXIT.failed, { cause });
  });
}
