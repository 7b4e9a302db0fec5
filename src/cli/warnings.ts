import type { Warning } from '../index.ts';
import { inTermsOfFlags } from './failure.ts';

/** Like a reader's warnings, these are shown under --quiet too. */
export function showWarning({ message }: Warning): void {
  console.error(`Warning: ${inTermsOfFlags(message)}`);
}

/** For an encoder's fit. The ignored columns are listed with the command's other choices. */
export function showFittingWarning(warning: Warning): void {
  if (warning.kind !== 'ignoredColumns') showWarning(warning);
}

/** For rows that have already been warned about. */
export function dropWarning(): void {}
