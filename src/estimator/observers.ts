import { basename, dirname } from 'node:path';
import type { FitObserver } from '../summary/events.ts';
import { progressObserver } from '../summary/progress.ts';
import type { RunRecord } from '../summary/run-record.ts';
import type { FitOptions } from './options.ts';
import type { Settings } from './settings.ts';

/** Who hears the events of one fit. */
export async function observersFor(settings: Settings, record: RunRecord, options: FitOptions): Promise<FitObserver[]> {
  const { verbose = true, ui, target } = options;
  const { summaryDir: folder, modelDir = folder && dirname(folder), encoder, model } = settings;
  const title = modelDir ? basename(modelDir) : (encoder?.labelCol ?? model.name);
  const observers = [await record.observe({ title, folder, target, classes: encoder?.classes.map(String) })];
  if (verbose) observers.push(progressObserver());
  if (ui) {
    const { servePage } = await import('../summary/page/server.ts');
    const { url, close } = await servePage(ui === true ? 0 : (ui.port ?? 0), () => record.view());
    // Also without progress output, since nothing else tells the port.
    console.error(`Watch this fit at ${url}`);
    observers.push({ onEvent: () => {}, close });
  }
  return observers;
}
