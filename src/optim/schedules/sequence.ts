import { z } from 'zod';
import { checkOptions } from '../../options/check.ts';
import { type Interval, type RateContext, Schedule, scheduleOption } from '../schedule.ts';

export interface SchedulePhase {
  schedule: Schedule;
  /** Default: the schedule's own `length`. The last phase never ends. */
  length?: number;
}

const schema = z.array(z.strictObject({ schedule: scheduleOption, length: z.number().int().min(1).optional() })).min(1);

/** Runs schedules in turn. Each counts from its own start, and begins at the rate that the previous one reached. */
export class SequentialSchedule extends Schedule {
  /** @internal */
  static readonly definition = { name: 'SequentialSchedule', savedAs: 'sequence', schema };

  constructor(phases: readonly (Schedule | SchedulePhase)[]) {
    const { name, savedAs } = SequentialSchedule.definition;
    const given = Array.isArray(phases)
      ? phases.map((phase) => (phase instanceof Schedule ? { schedule: phase } : phase))
      : phases;
    const checked = checkOptions(name, z.strictObject({ phases: schema }), { phases: given }).phases;
    const [unit = 'iteration', otherUnit] = new Set(checked.flatMap(({ schedule }) => schedule.spec.unit ?? []));
    if (otherUnit) throw new TypeError(`${name} mixes steps and epochs. Give all of its schedules the same unit.`);
    const timed = checked.map(({ schedule, length = schedule.spec.length }, index): SchedulePhase => {
      if (index === checked.length - 1) return { schedule };
      if (length !== undefined) return { schedule, length };
      throw new TypeError(`Phase ${index + 1} of ${name} never ends. Give it as { schedule, length }.`);
    });
    const spec = { name: savedAs, unit, phases: timed.map((phase) => ({ ...phase, schedule: phase.schedule.spec })) };
    super(
      spec,
      (base, context, interval = { unit, start: 0, end: context[unit] }) =>
        sequenceRate(timed, base, context, interval),
      timed.flatMap(({ schedule }) => schedule.scores),
    );
  }
}

function sequenceRate(phases: readonly SchedulePhase[], base: number, context: RateContext, whole: Interval): number {
  let rate = base;
  let { start } = whole;
  for (const { schedule, length = Infinity } of phases) {
    rate = schedule.rateAt(rate, context, { unit: whole.unit, start, end: Math.min(whole.end, start + length) });
    if (whole.end < start + length) break;
    start += length;
  }
  return rate;
}
