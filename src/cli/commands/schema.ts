import { jobJsonSchema } from '../job/json-schema.ts';
import { asJson } from '../output.ts';

export function printSchema(): void {
  process.stdout.write(`${asJson(jobJsonSchema())}\n`);
}
