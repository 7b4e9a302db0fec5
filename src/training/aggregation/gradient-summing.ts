import type { Aggregation } from './contract.ts';

/** Every update takes the sum of all executors' gradients, so the cluster trains as one executor would. */
export const gradientSumming: Aggregation = {
  stepsTogether: true,

  blockLength: ({ toTrigger, byClock }) => ({ steps: Math.min(toTrigger, byClock), settle: true }),

  beginBlock({ steps, lossBelow = -Infinity, lossAbove = Infinity }, group) {
    // Every rank sees the loss of the whole batch, so only one reports it.
    const losses = group.rank === 0 ? new Float64Array(steps) : undefined;
    return {
      losses,
      rowsOfUpdate: (_localRows, batchRows) => batchRows,
      finishStep(step, loss): undefined {
        if (losses) losses[step] = loss;
      },
      endsEarly: (loss) => !Number.isFinite(loss) || loss < lossBelow || loss > lossAbove,
    };
  },
};
