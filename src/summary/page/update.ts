/** What the driver hands to the browser: finished markup for each part of the page, and the numbers to chart. */
export interface PageUpdate {
  /** Changes when another fit is served on the same port. */
  readonly fitId: string;
  readonly title: string;
  /** Markup by the id of the element that it fills. */
  readonly parts: Readonly<Record<string, string>>;
  readonly charts: readonly Chart[];
  readonly final: boolean;
}

export interface Chart {
  readonly title: string;
  readonly fromZero: boolean;
  /** A power of ten that the values were divided by, because uPlot draws no axis for very large or small ones. */
  readonly unit: number;
  readonly lines: readonly Line[];
}

export interface Line {
  readonly label: string;
  readonly role: 'train' | 'validation' | 'faint';
  readonly steps: number[];
  /** Null where the value was not finite. */
  readonly values: (number | null)[];
}
