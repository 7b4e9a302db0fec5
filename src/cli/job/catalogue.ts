/** The classes that a job can name. A class whose argument is more than plain options has an entry written here. */
import { z } from 'zod';
import * as triggers from '../../../triggers/all.ts';
import type { Trigger } from '../../../triggers/trigger.ts';
import type { Action } from '../../estimator/actions/action.ts';
import * as actions from '../../estimator/actions/all.ts';
import type { Metric } from '../../metrics/metric.ts';
import * as metrics from '../../metrics/resolve.ts';
import type { Optimizer } from '../../optim/optimizer.ts';
import * as optim from '../../optim/resolve.ts';
import type { Schedule } from '../../optim/schedule.ts';
import { type SchedulePhase, SequentialSchedule } from '../../optim/schedules/all.ts';
import { type Registered, registryOf } from '../../options/registry.ts';
import { resolve } from '../../storage/index.ts';
import { PARTS } from './format.ts';
import { type Catalogue, type CatalogueEntry, makePart, makeParts } from './part.ts';

function catalogueOf<Made>(
  noun: string,
  registry: ReadonlyMap<string, Registered<Made>>,
  written: Catalogue<Made>['entries'] = {},
): Catalogue<Made> {
  const plain = [...registry].map(([name, Class]): [string, CatalogueEntry<Made>] => [
    name,
    { schema: Class.definition.schema, make: (argument) => new Class(argument) },
  ]);
  return { noun, entries: { ...Object.fromEntries(plain), ...written } };
}

export const JOB_METRICS = catalogueOf<Metric>('metric', metrics.METRICS);

export const JOB_OPTIMIZERS = catalogueOf<Optimizer>('optimizer', optim.OPTIMIZERS);

export const JOB_SCHEDULES: Catalogue<Schedule | undefined> = catalogueOf<Schedule | undefined>(
  'schedule',
  optim.SCHEDULES,
  {
    none: { schema: z.null(), make: () => undefined },
    SequentialSchedule: {
      schema: z.array(z.union([PARTS.schedule, z.object({ schedule: PARTS.schedule, length: z.int().optional() })])),
      make(phases: object[], path) {
        if (!Array.isArray(phases)) throw new TypeError('SequentialSchedule takes a list of schedules.');
        const made = phases.map((phase, index) =>
          Object.hasOwn(Object(phase), 'schedule')
            ? {
                ...phase,
                schedule: makePart(JOB_SCHEDULES, Reflect.get(phase, 'schedule'), [...path, index, 'schedule']),
              }
            : makePart(JOB_SCHEDULES, phase, [...path, index]),
        );
        return new SequentialSchedule(made as SchedulePhase[]);
      },
    },
  },
);

function onScore(Class: typeof triggers.MaxScore): CatalogueEntry<Trigger> {
  return {
    schema: z.union([z.number(), z.strictObject({ threshold: z.number(), metric: z.string().optional() })]),
    make(argument: number | { threshold: number }) {
      const { threshold, ...options } = typeof argument === 'object' ? argument : { threshold: argument };
      return new Class(threshold, options);
    },
  };
}

function ofTriggers(Class: typeof triggers.And | typeof triggers.Or): CatalogueEntry<Trigger> {
  return { schema: z.array(PARTS.trigger), make: (parts, path) => new Class(...makeParts(TRIGGERS, parts, path)) };
}

export const TRIGGERS: Catalogue<Trigger> = catalogueOf<Trigger>('trigger', registryOf(triggers), {
  EveryEpoch: {
    schema: z.null(),
    make(argument) {
      if (argument === undefined) return new triggers.EveryEpoch();
      throw new TypeError('EveryEpoch takes no value. SeveralIteration takes a number of steps.');
    },
  },
  MaxScore: onScore(triggers.MaxScore),
  MinScore: onScore(triggers.MinScore),
  And: ofTriggers(triggers.And),
  Or: ofTriggers(triggers.Or),
});

/** The `dir` of `ExportBest` is resolved against `out`. */
export function actionCatalogue(out: string): Catalogue<Action> {
  const { ExportBest, MovingAverage } = actions;
  return catalogueOf<Action>('action', registryOf(actions), {
    ExportBest: {
      schema: ExportBest.definition.schema,
      make: (options: { dir: string }) =>
        new ExportBest(typeof options?.dir === 'string' ? { ...options, dir: resolve(options.dir, out) } : options),
    },
    MovingAverage: {
      schema: MovingAverage.definition.schema.extend({ when: PARTS.trigger.optional() }),
      make: (options: { when?: Trigger } | undefined, path) =>
        new MovingAverage(
          options?.when ? { ...options, when: makePart(TRIGGERS, options.when, [...path, 'when']) } : options,
        ),
    },
  });
}
