/** Tells the user which precision the executors really train in. */
import type { BackendDescription } from '../backends/contract.ts';
import type { ReplicaDescription } from '../training/protocol.ts';
import type { EstimatorSettings } from './settings.ts';

const warned = new WeakSet<EstimatorSettings>();

export function precisionName({ precision = 'float32', float32Reason }: BackendDescription): string {
  return float32Reason ? `${precision} (${float32Reason})` : precision;
}

/** Once for an estimator, however many executors, fits and recoveries it has. */
export function warnOfFloat32(
  settings: EstimatorSettings,
  executors: readonly ReplicaDescription[],
  warn = settings.onWarning,
): void {
  const reasons = executors.flatMap(({ backend }) => backend.float32Reason ?? []);
  if (reasons.length === 0 || warned.has(settings)) return;
  warned.add(settings);
  const where = reasons.length < executors.length ? ` on ${reasons.length} of ${executors.length} executors` : '';
  warn({
    kind: 'engine',
    message: `training in float32 instead of bfloat16${where}: ${[...new Set(reasons)].join('; ')}.`,
  });
}
