export interface WasmMemory {
  readonly memory: WebAssembly.Memory;
  /** Where a kernel finds the scalars of the call in progress. */
  readonly scalars: Float32Array;
  readonly totals: Float64Array;
}

export function repeat(count: number, text: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => text(index)).join('\n');
}

/** WebAssembly text that runs `body` while `$count - $done` is at least `stride`. */
export function whileRemaining(stride: number, body: string): string {
  const enough = `(i32.ge_u (i32.sub (local.get $count) (local.get $done)) (i32.const ${stride}))`;
  return `(if ${enough} (then (loop $next
    ${body}
    (local.set $done (i32.add (local.get $done) (i32.const ${stride})))
    (br_if $next ${enough}))))`;
}
