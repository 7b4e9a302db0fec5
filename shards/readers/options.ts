import { z } from 'zod';
import type { BaseCluster } from '../../src/cluster/base-cluster.ts';
import { partitionsOption } from '../core/partitioning.ts';
import type { Pipeline } from '../features/pipeline.ts';
import type { TabularEncoder } from '../features/tabular-encoder.ts';
import type { ShardOptions } from '../xshards.ts';
import { type FolderCondition, whereOption } from './folders/where.ts';
import type { Expectations } from './text/expected.ts';
import { COLUMN_TYPES, type ColumnType } from './text/values.ts';

/** Something about a file that did not stop the read, but that its user should know. */
export interface ReadWarning {
  readonly message: string;
  /** Set when malformed rows were left out. */
  readonly skippedRows?: number;
}

export interface ReadOptions extends ShardOptions {
  /** The columns to read, in this order. Default: all. */
  readonly columns?: readonly string[];
  /** `false` turns off the progress that a long read writes to stderr. */
  readonly verbose?: boolean;
  /** Receives the warnings that would go to stderr. */
  readonly onWarning?: (warning: ReadWarning) => void;
}

/** The options of every reader but that of images. */
export interface TableReadOptions extends ReadOptions {
  /**
   * Whether folders such as `year=2024` become columns. By default those below a given folder do. With `true`, so do
   * those above it, and those above the files of a glob or a list.
   */
  readonly partitionCols?: boolean;
  /** Reads only the files whose folders' columns each have a value, one of a list, or one from `min` to `max`. */
  readonly where?: Readonly<Record<string, FolderCondition>>;
  /** The type of every column that comes from folders, or of some by name. */
  readonly dtype?: ColumnType | Readonly<Record<string, ColumnType>>;
}

export interface TextReadOptions extends TableReadOptions {
  /**
   * An `Estimator` or a `TabularEncoder`. Columns get the types, missing markers, decimal mark and date order of the
   * data that it was fitted on, unless another option says otherwise.
   */
  readonly like?: TabularEncoder | { readonly encoder: TabularEncoder | Pipeline | undefined };
  /** The type of every column, or of some by name. The others are inferred from all their values. */
  readonly dtype?: ColumnType | Readonly<Record<string, ColumnType>>;
  /** What marks a missing value, in every column. It replaces the usual markers. */
  readonly nullValues?: readonly string[];
  /** Reads missing markers as release 0.1 did, to resume a run that it began. */
  readonly legacyMarkers?: boolean;
  readonly decimal?: '.' | ',';
  /** Whether 01/02/2024 has its day or its month first. */
  readonly dateOrder?: 'dmy' | 'mdy';
  /** Any that `TextDecoder` knows. Default: UTF-8. */
  readonly encoding?: string;
  /** Leaves out malformed rows, and counts them in a warning. */
  readonly skipMalformed?: boolean;
}

export const namesOption = z
  .array(z.string())
  .min(1)
  .refine((names) => new Set(names).size === names.length, 'no name may come twice');

export const readOptions = z.strictObject({
  cluster: z.custom<BaseCluster>().optional(),
  partitions: partitionsOption.optional(),
  columns: namesOption.optional(),
  verbose: z.boolean().optional(),
  onWarning: z
    .custom<ReadOptions['onWarning']>((value) => typeof value === 'function', 'it must be a function')
    .optional(),
});

const columnType = z.enum(COLUMN_TYPES);

const likeOption = z
  .custom<{ readonly expectations: Expectations | undefined }>(
    (value) => 'expectations' in Object(value),
    'it must be an Estimator or a TabularEncoder',
  )
  .transform(({ expectations }) => expectations)
  .refine(Boolean, 'this estimator has no encoder and has not been fitted, so it knows no columns');

export const tableReadOptions = readOptions.extend({
  partitionCols: z.boolean().optional(),
  where: whereOption.optional(),
  dtype: z
    .union(
      [columnType, z.record(z.string(), columnType)],
      `it must be one of ${COLUMN_TYPES.join(', ')}, or an object that gives one for each column`,
    )
    .optional(),
});

export const textReadOptions = tableReadOptions.extend({
  like: likeOption.optional(),
  nullValues: z.array(z.string()).optional(),
  legacyMarkers: z.boolean().optional(),
  decimal: z.enum(['.', ',']).optional(),
  dateOrder: z.enum(['dmy', 'mdy']).optional(),
  encoding: z.string().optional(),
  skipMalformed: z.boolean().optional(),
});

export type CheckedTextOptions = z.output<typeof textReadOptions>;
