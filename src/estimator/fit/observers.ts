import { basename } from 'node:path';
import type { XShards } from '../../../shards/xshards.ts';
import { dirname } from '../../storage/index.ts';
import type { FitObserver } from '../../summary/events.ts';
import { progressObserver } from '../../summary/progress.ts';
import type { RunRecord } from '../../summary/run-record.ts';
import type { FitOptions } from '../options.ts';
import type { EstimatorSettings } from '../settings.ts';
import type { EstimatorState } from '../state.ts';

/** The observers of one fit: the run record, and optionally the progress output and the live page. */
export async function observersFor(
  settings: EstimatorSettings,
  { record, training }: EstimatorState,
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
    await record.observe({ title, folder, target, classes, resumeAdvice, resumes: training.iteration > 0 }),
  ];
  if (verbose) observers.push(progressObserver());
  if (ui) observers.push({ onEvent: () => {}, close: await openPage(record, ui) });
  return observers;
}

/** Serves the live page, and returns a function that stops the server. */
export async function openPage(record: RunRecord, ui: true | { readonly port?: number }): Promise<() => Promise<void>> {
  const { servePage } = await import('../../summary/page/server.ts');
  const { url, close } = await servePage(ui === true ? 0 : (ui.port ?? 0), () => record.view());
  // Printed even with `verbose: false`, since the user has no other way to learn the port.
  console.error(`Watch this fit at ${url}`);
  return close;
}

function resumeAdviceFor({ modelDir }: EstimatorSettings, { resumeCommand }: FitOptions): string {
  if (resumeCommand) return `Continue with: ${resumeCommand}`;
  return modelDir
    ? `To continue from the checkpoint in ${modelDir}, call fit again with resume: true.`
    : 'To continue, call fit again on the same estimator. Without a modelDir there is no checkpoint.';
}
