import type { Group } from '../collectives.ts';
import type { Aggregation, Aggregator, BlockBounds, BlockLength, BlockLimits, TrainedArrays } from './contract.ts';

// A snapshot needs the optimizer state averaged too (`settle`), so that is done at least this often.
const ROUNDS_PER_SETTLING = 64;

/** Executors take a round of steps on their own rows, and then average their weights in proportion to those rows. */
export function modelAveraging(stepsPerRound: number): Aggregation {
  return {
    stepsTogether: false,
    blockLength: (limits) => wholeRounds(stepsPerRound, limits),
    beginBlock: (block, group, trained) => averagingAggregator(stepsPerRound, block, group, trained),
  };
}

/** Every block ends with an average. So that timing changes no result, blocks are sized in whole rounds. */
function wholeRounds(stepsPerRound: number, { iteration, toTrigger, byClock, watchesLoss }: BlockLimits): BlockLength {
  const toMultiple = (period: number, atLeast: number): number =>
    Math.ceil((iteration + atLeast) / period) * period - iteration;
  const toSettling = Math.min(toTrigger, toMultiple(stepsPerRound * ROUNDS_PER_SETTLING, 1));
  const steps = Math.min(toSettling, toMultiple(stepsPerRound, watchesLoss ? 1 : byClock));
  return { steps, settle: steps === toSettling };
}

function averagingAggregator(
  stepsPerRound: number,
  block: BlockBounds,
  group: Group,
  { weights, history }: TrainedArrays,
): Aggregator {
  const losses = new Float64Array(block.steps);
  let [localRowsOfRound, rowsOfRound] = [0, 0];
  return {
    losses,
    reportsLosses: true,
    rowsOfUpdate: (localRows) => localRows,
    finishStep(step, loss, localRows, batchRows) {
      losses[step] = (loss * localRows) / batchRows;
      localRowsOfRound += localRows;
      rowsOfRound += batchRows;
      const isLast = step + 1 === block.steps;
      if (!isLast && (block.iteration + step + 1) % stepsPerRound !== 0) return undefined;
      const share = localRowsOfRound / rowsOfRound;
      localRowsOfRound = rowsOfRound = 0;
      return average(isLast && block.settle ? [weights, ...history] : [weights], share, group);
    },
    // Each executor sees only its own loss, so they could not agree on a step.
    endsEarly: () => false,
  };
}

async function average(arrays: readonly Float32Array[], share: number, group: Group): Promise<void> {
  for (const array of arrays) {
    for (let index = 0; index < array.length; index++) array[index] *= share;
    await group.sum(array);
  }
}
