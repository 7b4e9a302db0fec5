import assemble from 'watr/compile';

/** Takes counts and byte addresses. */
export type Routine = (...values: number[]) => number;

export const PAGE_BYTES = 65_536;

/** Assembles functions in WebAssembly text, binds them to `memory`, and gives the one named `$run`. */
export function instantiate(memory: WebAssembly.Memory, functions: string): Routine {
  const text = `(module (import "host" "memory" (memory 0)) ${functions} (export "run" (func $run)))`;
  return new WebAssembly.Instance(new WebAssembly.Module(assemble(text)), { host: { memory } }).exports.run as Routine;
}
