import { optionPathOf } from '../../options/check.ts';
import { messageOf } from '../failure.ts';

export type KeyPath = readonly PropertyKey[];

/** A mistake at one key of a job. `JobSources` turns the key into a line of a file, or a flag. */
export class JobError extends Error {
  readonly path: KeyPath;

  constructor(path: KeyPath, message: string, options?: ErrorOptions) {
    super(message, options);
    this.path = path;
  }
}

/** Attributes an error from the library to `path`, or to the option below `path` that the error names. */
export function jobErrorAt(path: KeyPath, error: unknown): JobError {
  if (error instanceof JobError) return error;
  return new JobError([...path, ...optionPathOf(error)], messageOf(error), { cause: error });
}

export function atJobKey<Result>(path: KeyPath, make: () => Result): Result {
  try {
    return make();
  } catch (error) {
    throw jobErrorAt(path, error);
  }
}
