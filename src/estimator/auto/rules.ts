/** The default model's settings. They follow from the table's size alone; docs/auto.md gives the reasons. */
import { z } from 'zod';

export const ensembleSchema = z.strictObject({
  folds: z.int().min(1).max(20).describe('Networks, each of which holds out other rows. With 1 there are no folds.'),
  members: z.int().min(1).max(64).describe('Members of each network.'),
  units: z.array(z.int().min(1).max(8192)).min(1).max(16).describe('The widths of the hidden layers.'),
  dropout: z.number().min(0).lt(1).describe('After each hidden layer.'),
  inputDropout: z.number().min(0).lt(1).describe("Of each member's inputs."),
  learningRate: z.number().positive(),
  weightDecay: z.number().min(0),
});

export type EnsembleSettings = z.output<typeof ensembleSchema>;

/** A smaller table cannot spare a validation set, and gets folds instead. */
const MIN_ROWS_TO_HOLD_OUT = 8000;
const HELD_OUT = { share: 0.05, minRows: 800, maxRows: 20_000 };
const FOLDS = 5;
/** With fewer columns there is too little redundancy for input dropout. */
const MIN_COLUMNS_FOR_DROPOUT = 14;

export const DEFAULT_FEATURES = { embed: true, bins: true, text: true } as const;

/** The share of rows to validate on, or 0 for a table that gets folds. Pass `folds` if it is already fixed. */
export function heldOutShare(rows: number, folds?: number): number {
  if (folds === undefined ? rows < MIN_ROWS_TO_HOLD_OUT : folds > 1) return 0;
  const { share, minRows, maxRows } = HELD_OUT;
  return Math.min(Math.max(share, minRows / Math.max(rows, MIN_ROWS_TO_HOLD_OUT)), maxRows / rows);
}

/** `rows` counts the training rows. Without validation rows, the ensemble uses folds. */
export function ensembleFor(rows: number, columns: number, hasValidationRows: boolean): EnsembleSettings {
  const isSmall = rows < MIN_ROWS_TO_HOLD_OUT;
  return {
    folds: hasValidationRows ? 1 : Math.max(2, Math.min(FOLDS, rows)),
    members: hasValidationRows && rows < MIN_ROWS_TO_HOLD_OUT / 2 ? 8 : 4,
    units: [128, 128],
    dropout: isSmall ? 0.1 : 0.03,
    inputDropout: isSmall && columns >= MIN_COLUMNS_FOR_DROPOUT ? 0.15 : 0,
    learningRate: isSmall ? 0.008 : 0.005,
    weightDecay: 0.04,
  };
}

/**
 * Grows with the square root of the rows, so that both steps and epochs get longer. A small batch is doubled, to
 * amortise a step's fixed cost.
 */
export function batchSizeFor(rows: number): number {
  const size = 2 ** Math.floor(Math.log2(1.2 * Math.sqrt(rows)));
  return Math.min(1024, Math.max(16, size < 128 ? 2 * size : size));
}

/** A small table's epochs are few steps each, so it gets more of them. */
export function maxEpochsFor(rows: number): number {
  return Math.min(200, Math.max(40, Math.ceil((1500 * batchSizeFor(rows)) / rows)));
}
