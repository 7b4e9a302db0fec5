import type { Aggregation } from './contract.ts';

/** Every update takes the sum of all executors' gradients, so the cluster trains as one executor would. */
export const gradientSumming: Aggregation = {
  stepsTogether: true,

  blockLength: ({ toTrigger, byClock }) => ({ steps: Math.min(toTrigger, byClock), settle: true }),

  beginBlock({ steps, lossBelow = -Infinity, lossAbove = Infinity }, group) {
    const losses = new Float64Array(steps);
    return {
      losses,
      // Every rank sees the loss of the whole batch, so only one reports it. The others keep theirs for a rescue.
      reportsLosses: group.rank === 0,
      rowsOfUpdate: (_localRows, batchRows) => batchRows,
      finishStep(step, loss): undefined {
        losses[step] = loss;
      },
      endsEarly: (loss) => !Number.isFinite(loss) || loss < lossBelow || loss > lossAbove,
    };
  },
};
