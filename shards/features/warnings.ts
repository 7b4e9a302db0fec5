import { z } from 'zod';

/** A problem that did not stop the work. The message names the fix. */
export interface Warning {
  /** Later releases may add kinds. */
  readonly kind:
    | 'ignoredColumns'
    | 'unseenValues'
    | 'similarClasses'
    | 'numbersAsText'
    | 'missingClasses'
    | 'labelLeak'
    | 'weightAsFeature'
    | 'fixedInputs'
    | 'padding'
    | 'checkpoint'
    | 'warmStart'
    | 'engine'
    | 'noSteps';
  readonly message: string;
}

export interface WarningOptions {
  /** Receives the warnings that would go to stderr. */
  readonly onWarning?: (warning: Warning) => void;
}

export type Warn = NonNullable<WarningOptions['onWarning']>;

export const onWarningOption = z
  .custom<Warn>((value) => typeof value === 'function', 'it must be a function')
  .optional();

const MAX_RECENT = 100;

/** Returns a handler that prints warnings but skips recent repeats, so that scoring in a loop does not flood stderr. */
export function warningPrinter(): Warn {
  const printed = new Set<string>();
  return ({ message }) => {
    if (printed.has(message)) return;
    if (printed.size === MAX_RECENT) printed.clear();
    printed.add(message);
    console.warn(`shardfit: ${message}`);
  };
}
