import { existsSync, readdirSync } from 'node:fs';
import { expect } from 'vitest';
import { Disks } from './disks.ts';
import { type Landed, Saboteur } from './saboteur.ts';
import type { Scenario } from './scenario.ts';
import { Site } from './site.ts';
import { ACTION_EVERY, EPOCHS, ROWS, STEPS_PER_EPOCH } from './workload.mjs';

const STEPS = EPOCHS * STEPS_PER_EPOCH;
const FIT_PATIENCE_MS = 600_000;

export interface Fit {
  /** Each step's loss, the weights, each epoch's losses, the predictions and a last score. */
  readonly figures: Record<string, number[] | Float32Array>;
  /** What `explain()` says, unless a last resume found nothing left to train. */
  readonly explanation?: string;
  /** Of each epoch, where the model has that metric. Rounding may tip a row, so they compare only bit for bit. */
  readonly accuracies: unknown;
  /** The steps that were done when the executor count first changed. Infinite if it held. */
  readonly heldUntil: number;
  readonly landed: readonly Landed[];
  readonly diary: string;
}

/** Runs the program through a scenario's faults, and makes the checks that need no undisturbed fit. */
export async function runFit(scenario: Scenario, csv: string): Promise<Fit> {
  const disks = await Disks.mount(scenario.model === 'large table' ? 256 : 12);
  const losses: number[] = [];
  let outcome;
  let heldUntil = Infinity;
  /** The steps that the present attempt began with, and has now. */
  let [resumedAt, step] = [0, 0];

  const expectResume = () => {
    const folder = `${disks.pathFromOutside('checkpoints')}/run`;
    const names = existsSync(folder) ? readdirSync(folder) : [];
    resumedAt = step = Math.max(0, ...names.map((name) => Number(/^step-(\d+)/.exec(name)?.[1] ?? 0)));
    // The steps after the checkpoint are taken again, by as many executors as there are now.
    if (heldUntil < Infinity) heldUntil = Math.min(heldUntil, step);
    site.note(`the newest checkpoint is of step ${step}`);
  };

  const site = new Site(scenario, disks, csv, async (message) => {
    if (message.type === 'members') {
      const { length } = message.pids;
      if (length !== scenario.executors && length >= (scenario.shrinksTo ?? scenario.executors))
        heldUntil = Math.min(heldUntil, step);
    } else if (message.type === 'gate') {
      site.note(`gate ${message.gate}`);
      await saboteur.atGate(message.gate);
    } else if (message.type === 'steps') {
      for (const [taken, loss] of message.losses) {
        expect(taken, 'the next step').toBe(++step);
        losses[step - 1] = loss;
      }
      site.note(`step ${step}`);
      saboteur.afterBlock();
    } else if (message.type === 'warning') {
      site.note(`warning: ${message.message}`);
      expect(message.kind, message.message).not.toBe('checkpoint');
    } else if (message.type === 'failed') {
      site.note(`failed: ${message.message}`);
      if (!saboteur.afterFailure(message.message)) throw new Error(`The program failed: ${message.stack}`);
      expectResume();
    } else {
      const driver = site.driverPid;
      await saboteur.atGate('done');
      if (site.driverPid !== driver) return;
      outcome = message.outcome;
      site.dismiss();
    }
  });
  const saboteur = new Saboteur(site, async () => {
    await site.killDriver();
    expectResume();
    site.startDriver();
  });

  try {
    site.startDriver();
    await site.until('the program ends', () => outcome, FIT_PATIENCE_MS);
    await site.until('no process is left', () => site.running.length === 0);
    const actions = Array.from({ length: STEPS / ACTION_EVERY }, (_, at) => (at + 1) * ACTION_EVERY);
    expect(step).toBe(STEPS);
    expect(outcome.actedAt).toEqual(actions.filter((at) => at > resumedAt));
    expect(outcome.ids.toSorted((a, b) => a - b)).toEqual([...Array(ROWS).keys()]);
    return {
      figures: { losses, ...outcome.figures, ids: outcome.ids },
      explanation: resumedAt < STEPS ? outcome.explanation : undefined,
      accuracies: outcome.accuracies,
      heldUntil,
      landed: saboteur.landed,
      diary: site.diary.join('\n'),
    };
  } catch (cause) {
    throw new Error(`${(cause as Error).message}\n${site.diary.join('\n')}`, { cause });
  } finally {
    await site.close();
    await disks.unmount();
  }
}
