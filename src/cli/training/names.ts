import type { Metric } from '../../index.ts';
import { closestName } from '../../options/closest-name.ts';
import { JobFault, type KeyPath } from '../job/fault.ts';
import type { CompleteJob } from './job.ts';

/** The library would reject these names too, but could not give their position in the job. */
export async function refuseUnknownNames({ loss, training }: CompleteJob, metrics: readonly Metric[]): Promise<void> {
  const { LOSS_NAMES } = await import('../../model/losses.ts');
  const scores = ['loss', ...metrics.map(({ name }) => name)];
  const uses: [KeyPath, string | undefined, string, readonly string[]][] = [
    [['loss'], loss, 'tfjs loss', LOSS_NAMES],
    [['training', 'bestBy'], training?.bestBy, 'validation score', scores],
    [['training', 'target', 'metric'], training?.target?.metric, 'validation score', scores],
  ];
  for (const [path, name, kind, known] of uses) {
    if (name === undefined || known.includes(name)) continue;
    const meant = closestName(name, known);
    const advice = meant ? `Did you mean "${meant}"?` : `Choose from ${known.join(', ')}.`;
    throw new JobFault(path, `"${name}" is not a ${kind}. ${advice}`);
  }
}
