/** The JSON Schema of a job, drawn from the checks that the command and the library really make. */
import { z } from 'zod';
import { refusalBehind } from '../../options/check.ts';
import { layerCatalogue } from '../training/layers.ts';
import { actionCatalogue, METRICS, OPTIMIZERS, SCHEDULES, TRIGGERS } from './catalogue.ts';
import { CLUSTERS } from './clusters.ts';
import { jobSchema, PARTS } from './format.ts';
import type { Catalogue, Maker } from './part.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;
type Kind = keyof typeof PARTS;

const SETTINGS = { target: 'draft-7', io: 'input', unrepresentable: 'any' } as const;

const reference = (kind: Kind): JsonSchema => ({ $ref: `#/definitions/${kind}` });

const THRESHOLD: JsonSchema = {
  anyOf: [
    { type: 'number' },
    {
      type: 'object',
      properties: { threshold: { type: 'number' }, metric: { type: 'string' } },
      required: ['threshold'],
      additionalProperties: false,
    },
  ],
};

/** The parts whose argument is not an object of options. */
const ARGUMENTS: Readonly<Record<string, JsonSchema>> = {
  And: { type: 'array', items: reference('trigger') },
  Or: { type: 'array', items: reference('trigger') },
  SequentialSchedule: {
    type: 'array',
    items: {
      anyOf: [
        reference('schedule'),
        {
          type: 'object',
          properties: { schedule: reference('schedule'), length: { type: 'integer' } },
          required: ['schedule'],
        },
      ],
    },
  },
  MaxScore: THRESHOLD,
  MinScore: THRESHOLD,
  MaxEpoch: { type: 'integer' },
  MaxIteration: { type: 'integer' },
  SeveralIteration: { type: 'integer' },
  MaxTime: { type: 'number' },
  MinLoss: { type: 'number' },
};

export function jobJsonSchema(): JsonSchema {
  const definitions: Record<Kind, JsonSchema> = {
    // tfjs publishes no schema for a layer's options.
    layer: partSchema(layerCatalogue(), () => ({ type: ['object', 'null'] as never })),
    metric: partSchema(METRICS),
    optimizer: partSchema(OPTIMIZERS),
    schedule: partSchema(SCHEDULES),
    trigger: partSchema(TRIGGERS),
    action: partSchema(actionCatalogue('.')),
    cluster: partSchema(CLUSTERS),
  };
  const job = z.toJSONSchema(jobSchema, {
    ...SETTINGS,
    override: ({ zodSchema, jsonSchema }) => {
      const kind = (Object.keys(PARTS) as Kind[]).find((name) => Object.is(PARTS[name], zodSchema));
      if (!kind) return;
      delete jsonSchema.anyOf;
      Object.assign(jsonSchema, reference(kind));
    },
  });
  return { ...job, title: 'A shardfit job', definitions };
}

function partSchema({ makers }: Catalogue<unknown>, argumentOf = optionsOf): JsonSchema {
  const spelt = Object.entries(makers).flatMap(([name, make]) => {
    const argument = ARGUMENTS[name] ?? argumentOf(make);
    return [...new Set([name, name.toLowerCase()])].map((spelling) => [spelling, argument] as const);
  });
  const properties = Object.fromEntries(spelt);
  return {
    anyOf: [
      { enum: Object.keys(properties) },
      { type: 'object', properties, additionalProperties: false, minProperties: 1, maxProperties: 1 },
    ],
  };
}

/** A class keeps its schema to itself, but shows it when it refuses an option. */
function optionsOf(make: Maker<unknown>): JsonSchema {
  const nothing: JsonSchema = { type: 'null' };
  try {
    make({ 'no such option': true } as never, []);
    return nothing;
  } catch (error) {
    const schema = refusalBehind(error)?.schema;
    if (!schema) return nothing;
    const { $schema: _, ...options } = z.toJSONSchema(schema, SETTINGS);
    return options.required?.length ? options : { anyOf: [options, nothing] };
  }
}
