import { randomUUID } from 'node:crypto';
import { exists, join, type Log, move, namesIn, openLog, replaceFile } from '../storage/index.ts';
import { Curves } from './curves.ts';
import { type LoggedRun, logEvent, reopenLog } from './event-log.ts';
import type { FitEvent, FitObserver, StartEvent, ValidationEvent } from './events.ts';
import { FitStatus } from './fit-status.ts';
import { reportDocument } from './page/document.ts';
import type { Findings, RunView } from './page/view.ts';
import { PHASES, phaseOf, scalarsOf } from './scalars.ts';
import { describeTarget, scoreOnTarget, type Target } from './target.ts';
import type { EventFiles } from './tensorboard/event-files.ts';
import { traceJson } from './trace.ts';

interface Files {
  readonly folder: string;
  readonly log: Log;
  readonly eventFiles: EventFiles;
}

export interface RecordSettings {
  /** Names the run on its page. */
  readonly title: string;
  /** Where the files go. Without it there are only the curves in memory. */
  readonly folder?: string;
  /** Whether the fit continues from a step that an earlier fit reached. */
  readonly resumes?: boolean;
  readonly target?: Target;
  readonly classes?: readonly string[];
  /** Tells the user how to continue the fit if it is stopped. */
  readonly resumeAdvice?: string;
}

interface Fit {
  readonly id: string;
  readonly status: FitStatus;
  readonly settings: RecordSettings;
  readonly clock: () => number;
}

const [LOG, TRACE, REPORT] = ['events.jsonl', 'trace.json', 'report.html'];

/** Records an estimator's fits: the curves in memory and, with a folder, the log, TensorBoard files and report. */
export class RunRecord {
  readonly curves = new Curves();
  /** What each data set of a fit was used for, as a phrase that follows its row count. */
  readonly uses = new WeakMap<object, string>();
  #logged: LoggedRun = { elapsed: 0, targets: [] };
  #fit?: Fit;
  /** The findings of the latest report on that fit, for a page that is still open. */
  #findings?: Findings;

  /** The observer of the next fit. */
  async observe(settings: RecordSettings): Promise<FitObserver> {
    const { folder } = settings;
    let status: FitStatus | undefined;
    let files: Files | undefined;

    // A full disk must not cost the user a model that is still in memory.
    const giveUp = (error: unknown): undefined => {
      files = undefined;
      process.emitWarning(`Training goes on without summaries in ${folder}: ${(error as Error).message}`);
    };
    const inFiles = (work: (files: Files) => void): void => {
      try {
        if (files) work(files);
      } catch (error) {
        giveUp(error);
      }
    };
    if (folder !== undefined) files = await this.#open(folder, settings).catch(giveUp);

    const begin = (start: StartEvent): FitStatus => {
      inFiles(({ eventFiles }) => eventFiles.begin(start, Date.now() / 1000));
      return this.#begin(start, settings);
    };

    return {
      onEvent: (event: FitEvent): void => {
        if (event.kind === 'start') status = begin(event);
        if (!status || !this.#fit) return;
        const elapsed = this.#fit.clock();
        this.#logged.elapsed = elapsed;
        status.add(event, elapsed);
        const scalars = scalarsOf(event, Date.now() / 1000);
        this.curves.add(phaseOf(event), scalars);
        const reached = event.kind === 'validation' && this.#reach(settings.target, event);
        const logged = event.kind === 'end' ? { ...event, work: [...status.executors.values()] } : event;
        inFiles(({ log, eventFiles }) => {
          if (scalars.length > 0) eventFiles.write(phaseOf(event), scalars);
          if (logged.kind !== 'steps') logEvent(log, logged, elapsed);
          if (reached) logEvent(log, { kind: 'target', ...reached }, elapsed);
        });
      },
      close: async (): Promise<void> => {
        if (files && status) await this.#finish(files, status).catch(giveUp);
      },
    };
  }

  /** The latest fit as the page shows it. */
  view(): RunView | undefined {
    if (!this.#fit) return undefined;
    const { id, status, settings, clock } = this.#fit;
    const target = settings.target && describeTarget(settings.target);
    return {
      fitId: id,
      title: settings.title,
      resumeAdvice: settings.resumeAdvice,
      findings: this.#findings,
      classes: settings.classes,
      status,
      curves: this.curves,
      elapsed: status.end ? this.#logged.elapsed : clock(),
      target,
      reached: this.#logged.targets.find((reached) => reached.target === target),
    };
  }

  async saveReport(path: string, findings?: Findings): Promise<void> {
    const view = this.view();
    if (!view) throw new Error('There is nothing to report yet. Call fit() first.');
    if (view.status.end) this.#findings = findings;
    await replaceFile(path, reportDocument({ ...view, findings }));
  }

  async #finish({ folder, log, eventFiles }: Files, { executors, spans }: FitStatus): Promise<void> {
    await log.sync();
    await eventFiles.sync();
    const names = [...executors.values()].map(({ name }) => name);
    if (spans.length > 0) await replaceFile(join(folder, TRACE), traceJson(spans, names));
    await this.saveReport(join(folder, REPORT));
  }

  /** An estimator's first fit either continues the run in the folder, or moves that run aside. */
  async #open(folder: string, { resumes }: RecordSettings): Promise<Files> {
    const { EventFiles, readEventFiles } = await import('./tensorboard/event-files.ts');
    const path = join(folder, LOG);
    if (!this.#fit && resumes) {
      const { log, run } = await reopenLog(path);
      this.#logged = run;
      await readEventFiles(folder, this.curves);
      return { folder, log, eventFiles: await EventFiles.open(folder) };
    }
    if (!this.#fit && (await exists(path))) await setAside(folder);
    return { folder, log: await openLog(path), eventFiles: await EventFiles.open(folder) };
  }

  #begin(start: StartEvent, settings: RecordSettings): FitStatus {
    for (const phase of PHASES) this.curves.dropFrom(phase, start.iteration + 1);
    this.#logged.targets = this.#logged.targets.filter(({ iteration }) => iteration <= start.iteration);
    const origin = performance.now() - this.#logged.elapsed * 1000;
    const status = new FitStatus(start, this.#logged.status);
    this.#logged.status = status;
    this.#findings = undefined;
    this.#fit = { id: randomUUID(), status, settings, clock: () => Math.round(performance.now() - origin) / 1000 };
    return status;
  }

  #reach(wanted: Target | undefined, { scores, iteration }: ValidationEvent): LoggedRun['targets'][number] | undefined {
    if (!wanted) return undefined;
    const target = describeTarget(wanted);
    const value = scoreOnTarget(wanted, scores);
    if (value === undefined || this.#logged.targets.some((reached) => reached.target === target)) return undefined;
    const reached = { target, iteration, value, elapsed: this.#logged.elapsed };
    this.#logged.targets.push(reached);
    return reached;
  }
}

/** Moves only a run's own files, since the user may keep other things in the folder. */
async function setAside(folder: string): Promise<void> {
  const names = await namesIn(folder);
  let count = 1;
  while (names.includes(`earlier-${count}`)) count++;
  const aside = join(folder, `earlier-${count}`);
  for (const part of ['', ...PHASES]) {
    for (const name of await namesIn(join(folder, part))) {
      const isOurs = name.endsWith('.shardfit') || (part === '' && [TRACE, REPORT].includes(name));
      if (isOurs) await move(join(folder, part, name), join(aside, part, name));
    }
  }
  // The log moves last. If the process is killed before, the next run still finds it and moves the remaining files.
  await move(join(folder, LOG), join(aside, LOG));
}
