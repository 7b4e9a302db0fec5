import { z } from 'zod';
import { parseStored } from '../stored.ts';
import type { ImageSteps } from './steps.ts';

const side = z.int().positive();

export const imageStepsSchema = z.object({
  shape: z.array(side).length(3),
  crop: z.array(side).length(2),
  padding: z.int().nonnegative(),
  flip: z.boolean(),
  mean: z.array(z.number()),
  deviation: z.array(z.number().positive()),
});

/** Parses the `steps` field of a prepared image. It is validated because it may have come from a file. */
export function parseImageSteps(text: string, column: string): ImageSteps {
  return parseStored('ImageSteps', imageStepsSchema, JSON.parse(text), `The "steps" field of column "${column}"`);
}
