import type { Builder } from '../../plan/builder.ts';
import type { Value } from '../../plan/plan.ts';

/**
 * Turns one call of a tfjs kernel into nodes of a plan, which also determines the shapes of its outputs. It runs once
 * for each traced row count, with concrete lengths, and must emit the same nodes and attributes each time: only shapes,
 * constants and the attributes of `Slice`, `Pad` and `Clip` may vary with the rows. `inputs` is keyed by the kernel's
 * own input names, or by 0, 1, 2 and so on for a list.
 */
export type Lowering = (builder: Builder, inputs: Readonly<Record<string, Value>>, attrs: never) => Value | Value[];

/** By kernel name. */
export type Lowerings = Readonly<Record<string, Lowering>>;

/** The model is valid tfjs, but only the eager engine can run it. The message completes "cannot be compiled: ...". */
export class NotCompilable extends Error {}
