import type { DataType } from 'apache-arrow';
import type { XShards } from '../../xshards.ts';
import { typesOf, widthOf } from '../columns/kind.ts';
import type { StoredStep } from '../pipeline/stages.ts';
import type { VocabularyLimits } from '../statistics/counts.ts';
import { TabularEncoder } from '../tabular-encoder.ts';
import type { Transformer } from '../transformer.ts';
import type { WarningOptions } from '../warnings.ts';
import { extendStep } from './steps.ts';
import { withListWidth } from './tabular.ts';

type Options = VocabularyLimits & WarningOptions & { readonly maxCategories?: number };

/** Extends the steps in order. Each step sees the data as transformed by the extended steps before it. */
export async function extendSteps<Step extends Transformer<object>>(
  steps: readonly Step[],
  data: XShards,
  { minCount, maxSize, ...tabularOptions }: Options,
): Promise<Step[]> {
  const extended: Step[] = [];
  const oneHotColumns: string[] = [];
  let current = data;
  try {
    for (const step of steps) {
      const before = current;
      current = (await extended.at(-1)?.transform(before)) ?? before;
      if (before !== data) await before.uncache();
      if (step instanceof TabularEncoder) {
        const types = typesOf(current.schema);
        const widened = oneHotColumns.reduce(
          (state, column) => withListWidth(state, column, widthOf(types.get(column) as DataType) as number),
          step.state,
        );
        extended.push(step.withState((await TabularEncoder.fromState(widened).extend(current, tabularOptions)).state));
        continue;
      }
      const stored = await extendStep(step.toJSON() as StoredStep, current, { minCount, maxSize });
      if (stored.format === 'shardfit.OneHotEncoder') oneHotColumns.push(...stored.columns.map(({ column }) => column));
      const { format: _format, version: _version, ...state } = stored;
      extended.push(step.withState(state));
    }
    return extended;
  } finally {
    if (current !== data) await current.uncache();
  }
}
