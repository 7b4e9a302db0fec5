import assemble from 'watr/compile';

export interface WasmMemory {
  readonly memory: WebAssembly.Memory;
  /** Where a kernel finds the scalars of the call in progress. */
  readonly scalars: Float32Array;
  readonly totals: Float64Array;
}

/** Takes counts and addresses. */
export type Routine = (...values: number[]) => void;

// Settings reach a kernel as scalars and not as text, so there are only a few distinct texts.
const compiled = new Map<string, WebAssembly.Module>();

/** Assembles functions in WebAssembly text, binds them to the arena's memory, and gives the one named `$run`. */
export function instantiate(arena: WasmMemory, functions: string): Routine {
  let module = compiled.get(functions);
  if (!module) {
    module = new WebAssembly.Module(
      assemble(`(module
        (import "host" "memory" (memory 0))
        (import "host" "pow" (func $pow (param f32 f32) (result f32)))
        ${functions}
        (export "run" (func $run)))`),
    );
    compiled.set(functions, module);
  }
  return new WebAssembly.Instance(module, { host: { memory: arena.memory, pow: Math.pow } }).exports.run as Routine;
}

/** Text for `count` things, each made from its index. */
export function repeat(count: number, text: (index: number) => string): string {
  return Array.from({ length: count }, (_, index) => text(index)).join('\n');
}

/** Text that runs `body` while at least `stride` of the `$count` values remain after the local `$done`. */
export function whileRemaining(stride: number, body: string): string {
  const enough = `(i32.ge_u (i32.sub (local.get $count) (local.get $done)) (i32.const ${stride}))`;
  return `(if ${enough} (then (loop $next
    ${body}
    (local.set $done (i32.add (local.get $done) (i32.const ${stride})))
    (br_if $next ${enough}))))`;
}
