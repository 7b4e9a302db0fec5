import assemble from 'watr/compile';

/** Takes counts and byte addresses. */
export type WasmFunction = (...values: number[]) => number;

export const WASM_PAGE_BYTES = 65_536;

// Kernels take their settings as arguments, not in their source text, so this cache stays small.
const compiled = new Map<string, WebAssembly.Module>();

/** Assembles functions in WebAssembly text, binds them to `memory`, and returns the one named `$run`. */
export function instantiate(memory: WebAssembly.Memory, functions: string): WasmFunction {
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
  return new WebAssembly.Instance(module, { host: { memory, pow: Math.pow } }).exports.run as WasmFunction;
}
