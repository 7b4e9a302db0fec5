import type { Feed } from '../../shards/feed/contract.ts';
import type { XShards } from '../../shards/xshards.ts';
import type { Compiled } from '../compiler/compile.ts';
import { refuseOversizedModel } from '../training/room.ts';
import { warnOfUnseen } from './data-warnings.ts';
import { encodingOf, modelColumns, withRawGroups } from './encoding.ts';
import { compileFor, feedFor, type ProgramRequest, type Purpose } from './programs.ts';
import type { EstimatorSettings } from './settings.ts';

/** Runs the pipeline, compiles the model, and lays the rows out for it. The caller releases the feed. */
export async function prepare(
  settings: EstimatorSettings,
  purpose: Purpose,
  raw: XShards,
  demand: ProgramRequest,
): Promise<{ compiled: Compiled; feed: Feed }> {
  const encoding = encodingOf(settings, demand);
  const { sampleWeightCol = [], groupCols: rawGroups = [], onWarning = settings.onWarning } = demand;
  const wanted = [modelColumns(encoding, purpose !== 'predict'), sampleWeightCol, rawGroups].flat();
  const piped = (await settings.pipeline?.transformFor(raw, wanted)) ?? raw;
  const { data, groupCols } = await withRawGroups(raw, piped, encoding, rawGroups);
  try {
    const settled = { ...demand, featureCols: encoding.featureCols, groupCols };
    const compiled = await compileFor(settings, purpose, data, settled);
    refuseOversizedModel(compiled.program.signature, purpose === 'fit');
    const feed = await feedFor(settings, compiled, data, settled);
    await warnOfUnseen(settings, data, feed, onWarning);
    if (purpose === 'fit' || !settings.inputShapes) {
      settings.inputShapes = compiled.program.signature.inputs.map(({ shape }) => [...shape]);
    }
    return { compiled, feed };
  } finally {
    for (const between of new Set([data, piped])) if (between !== raw) await between.uncache();
  }
}
