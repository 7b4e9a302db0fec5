import { basename } from 'node:path';
import type { XShards } from '../../shards/xshards.ts';
import { dirname } from '../storage/index.ts';
import type { FitObserver } from '../summary/events.ts';
import { progressObserver } from '../summary/progress.ts';
import type { RunRecord } from '../summary/run-record.ts';
import type { FitOptions } from './options.ts';
import type { EstimatorSettings } from './settings.ts';
import type { EstimatorState } from './state.ts';

/** Who hears the events of one fit. */
export async function observersFor(
  settings: EstimatorSettings,
  { record, standing }: EstimatorState,
  data: XShards,
  options: FitOptions,
): Promise<FitObserver[]> {
  const { verbose = true, ui, target, validationData, validationSplit } = options;
  const { summaryDir: folder, modelDir = folder && dirname(folder), encoder, model } = settings;
  const title = modelDir ? basename(modelDir) : (encoder?.labelCol ?? model.name);
  const classes = encoder?.classes.map(String);
  record.uses.set(data, validationSplit ? 'that include those the model trained on' : 'that the model trained on');
  if (validationData && !record.uses.has(validationData)) record.uses.set(validationData, 'used for validation');

  const resumeAdvice = resumeAdviceFor(settings, options);
  const observers = [
    await record.observe({ title, folder, target, classes, resumeAdvice, resumes: standing.iteration > 0 }),
  ];
  if (verbose) observers.push(progressObserver());
  if (ui) observers.push({ onEvent: () => {}, close: await openPage(record, ui) });
  return observers;
}

/** Serves the record's live page, until the function that it returns is called. */
export async function openPage(record: RunRecord, ui: true | { readonly port?: number }): Promise<() => Promise<void>> {
  const { servePage } = await import('../summary/page/server.ts');
  const { url, close } = await servePage(ui === true ? 0 : (ui.port ?? 0), () => record.view());
  // Also without progress output, since nothing else tells the port.
  console.error(`Watch this fit at ${url}`);
  return close;
}

function resumeAdviceFor({ modelDir }: EstimatorSettings, { resumeCommand }: FitOptions): string {
  if (resumeCommand) return `Continue with: ${resumeCommand}`;
  return modelDir
    ? `To continue from the checkpoint in ${modelDir}, call fit again with resume: true.`
    : 'To continue, call fit again on the same estimator. Without a modelDir there is no checkpoint.';
}
