import { optionPathOf } from '../../options/check.ts';
import { messageOf } from '../failure.ts';

export type KeyPath = readonly PropertyKey[];

/** A mistake at one key of a job. `JobSources` turns the key into a line of a file, or a flag. */
export class JobFault extends Error {
  readonly path: KeyPath;

  constructor(path: KeyPath, message: string, options?: ErrorOptions) {
    super(message, options);
    this.path = path;
  }
}

/** Attributes an error from the library to `path`, or to the option below `path` that the error names. */
export function faultAt(path: KeyPath, error: unknown): JobFault {
  if (error instanceof JobFault) return error;
  return new JobFault([...path, ...optionPathOf(error)], messageOf(error), { cause: error });
}

export function blaming<Result>(path: KeyPath, make: () => Result): Result {
  try {
    return make();
  } catch (error) {
    throw faultAt(path, error);
  }
}
