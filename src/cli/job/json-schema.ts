/** The JSON Schema of a job, generated from the schemas that the command and the library validate with. */
import { z } from 'zod';
import { asJson, print } from '../output.ts';
import { layerCatalogue } from '../training/network.ts';
import { actionCatalogue, JOB_METRICS, JOB_OPTIMIZERS, JOB_SCHEDULES, TRIGGERS } from './catalogue.ts';
import { CLUSTERS } from './clusters.ts';
import { jobSchema, PARTS } from './format.ts';
import type { Catalogue } from './part.ts';

type JsonSchema = z.core.JSONSchema.BaseSchema;
type Kind = keyof typeof PARTS;

export const printSchema = (): void => print(asJson(jobJsonSchema()));

export function jobJsonSchema(): JsonSchema {
  const definitions: Record<Kind, JsonSchema> = {
    layer: partSchema(layerCatalogue()),
    metric: partSchema(JOB_METRICS),
    optimizer: partSchema(JOB_OPTIMIZERS),
    schedule: partSchema(JOB_SCHEDULES),
    trigger: partSchema(TRIGGERS),
    action: partSchema(actionCatalogue('.')),
    cluster: partSchema(CLUSTERS),
  };
  return { ...jsonSchemaOf(jobSchema), title: 'A shardfit job', definitions };
}

/** A nested part becomes a `$ref` to the definition of its kind. */
function jsonSchemaOf(schema: z.ZodType): JsonSchema {
  return z.toJSONSchema(schema, {
    target: 'draft-7',
    io: 'input',
    unrepresentable: 'any',
    override: ({ zodSchema, jsonSchema }) => {
      const kind = (Object.keys(PARTS) as Kind[]).find((name) => Object.is(PARTS[name], zodSchema));
      if (!kind) return;
      delete jsonSchema.anyOf;
      jsonSchema.$ref = `#/definitions/${kind}`;
    },
  });
}

function partSchema({ entries }: Catalogue<unknown>): JsonSchema {
  const spelt = Object.entries(entries).flatMap(([name, { schema }]) => {
    // YAML reads a name with nothing after its colon as null.
    const { $schema: _, ...argument } = jsonSchemaOf(schema.safeParse({}).success ? schema.nullable() : schema);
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
