/**
 * A function is shipped as its source, together with a copy of the outer variables that it uses. Transpilers' helpers
 * are outer variables like any other, so no transpiler needs special handling.
 */

export type PackedValue =
  /** Serialized immediately, so that a later change on the driver cannot affect a partition that is rebuilt. */
  | { readonly kind: 'data'; readonly bytes: Uint8Array }
  | { readonly kind: 'shared'; readonly id: string }
  | { readonly kind: 'function'; readonly index: number }
  | { readonly kind: 'builtin'; readonly path: readonly string[] }
  | { readonly kind: 'object' | 'array'; readonly members: readonly (readonly [string, PackedValue])[] };

export interface FunctionSource {
  /** An expression. */
  readonly source: string;
  readonly outer: readonly (readonly [string, PackedValue])[];
}

/** A serialized `SharedValue`. */
export interface Parcel {
  readonly id: string;
  readonly bytes: Uint8Array;
}

/** A function in a form that can be sent to an executor. */
export interface ShippedFunction {
  /** The user's file, from which the function's imports are resolved. */
  readonly file: string;
  /** The function itself, then the helpers that it calls. */
  readonly functions: readonly FunctionSource[];
  /** Appended to the arguments of each call. */
  readonly args: readonly PackedValue[];
  readonly parcels: readonly Parcel[];
}
