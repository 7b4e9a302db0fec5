/** After a loss, takes the state of the last finished step from the survivors, if they hold all of it. */
import type { Driver } from '../cluster/contract.ts';
import type { Block, BlockOutcome, StepsLogged, TrainingSetup, WeightState } from './protocol.ts';
import type { RemoteReplicas } from './remote-replicas.ts';

export interface Rescued {
  readonly weights: readonly WeightState[];
  /** The steps of the interrupted block that these weights include. Absent if there are none. */
  readonly part?: Omit<BlockOutcome, 'seconds'>;
}

interface RescueRequest {
  /** Supplies the weights that training does not change. */
  readonly previous: readonly WeightState[];
  readonly interrupted?: Block;
  /** The number of the replicas' steps that `previous` includes, if it is up to date. */
  readonly stepsKept?: number;
}

interface RankLog extends StepsLogged {
  readonly executorId: number;
}

/** Returns undefined if the steps since the last snapshot have to be replayed. */
export async function rescue(
  driver: Driver,
  replicas: RemoteReplicas,
  setup: TrainingSetup,
  { previous, interrupted, stepsKept }: RescueRequest,
): Promise<Rescued | undefined> {
  const survivors = replicas.ids.filter((id) => driver.isAlive(id));
  const ask = async (): Promise<RankLog[]> =>
    (await replicas.logs(survivors)).flatMap((logs, index) =>
      logs.map((log) => ({ ...log, executorId: survivors[index] })),
    );
  const rankLogs = await ask();
  const steps = agreedSteps(rankLogs);
  if (steps === undefined || steps === stepsKept) return undefined;

  const byRank = replicas.ids.map((_, rank) => rankLogs.find((entry) => entry.rank === rank));
  const holdsAll = rankLogs.find(({ rank }) => replicas.descriptions[rank].holdsAllSlices);
  const readers = byRank.flatMap((entry) => (entry ?? holdsAll)?.executorId ?? []);
  if (readers.length < byRank.length) return undefined;

  const stepsOfBlock = steps - replicas.steps;
  const part = stepsOfBlock > 0 ? partOfBlock(replicas, byRank, stepsOfBlock) : undefined;
  const lacksTallies = byRank.some((entry) => (entry?.share?.tallies.length ?? 0) < setup.metrics.length);
  if (part && (lacksTallies || interrupted?.traceSteps.length !== 0)) return undefined;

  const weights = await replicas.fetch(previous, readers);
  // An executor that was only frozen may have woken meanwhile, and gone on to update its slice.
  return agreedSteps(await ask()) === steps ? { weights, part } : undefined;
}

/** The number of steps that every rank has finished, or undefined if they differ or a rank is mid-update. */
function agreedSteps(rankLogs: readonly RankLog[]): number | undefined {
  const steps = rankLogs.at(0)?.steps;
  return rankLogs.every((entry) => entry.steps === steps) ? steps : undefined;
}

function partOfBlock(
  { executors }: RemoteReplicas,
  byRank: readonly (RankLog | undefined)[],
  steps: number,
): Rescued['part'] {
  const known = byRank.flatMap((entry) => (entry?.share ? [{ ...entry, share: entry.share }] : []));
  return {
    executors: known.map(({ rank }) => executors[rank]),
    reports: known.map(({ share, losses, gradientNorm }, index) => ({
      ...share,
      steps,
      spans: [],
      ...(index === 0 && { losses: losses?.subarray(0, steps), gradientNorm }),
    })),
  };
}
