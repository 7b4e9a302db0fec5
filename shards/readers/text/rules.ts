import type { ExpectedColumn } from './expected.ts';
import type { Spelling } from './forms.ts';
import type { ColumnType } from './values.ts';

/** What the user, the format and a model have said about a column. */
export interface ColumnRules {
  readonly name: string;
  readonly type?: ColumnType;
  readonly nullValues?: readonly string[];
  /** Set when the format itself marks the values as text, as JSON does. Only dates are looked for then. */
  readonly textual?: boolean;
  /** Set when it marks all or some of them as numbers, which then have a decimal point. */
  readonly numeric?: 'all' | 'some';
  readonly expected?: ExpectedColumn;
}

export interface TextRules extends Partial<Spelling> {
  readonly columns: readonly ColumnRules[];
  /** The separator of a CSV file hints at its decimal mark. */
  readonly separator?: string;
  /** That of the file which the expected columns come from. */
  readonly trainedSeparator?: string;
  readonly legacyMarkers?: boolean;
}
