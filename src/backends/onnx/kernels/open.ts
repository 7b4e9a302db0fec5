/** Gives the kernels that run between graphs one WebAssembly memory, which those graphs read and write in place. */

import { elementCount, shapeAt } from '../../../plan/shapes.ts';
import { PAGE_BYTES } from '../../../plan/wasm.ts';
import type { Buffers } from '../buffers.ts';
import type { Binding, Graph, KernelCall } from '../graph.ts';
import { POOLED_KERNELS } from './pooled.ts';

const LINE_BYTES = 64;
/** Addresses are kept in signed words. */
const MOST_BYTES = 2 ** 31;

interface Layout {
  readonly bytes: number;
  readonly operands: Map<number, { binding: Binding; address: number; length: number }>;
  readonly scratch: Map<KernelCall, number>;
}

const operandsOf = ({ inputs, output }: KernelCall): Binding[] => [...inputs, output];

function layOut(graphs: readonly Graph[], maxRows: number): Layout {
  const [operands, scratch]: [Layout['operands'], Layout['scratch']] = [new Map(), new Map()];
  let bytes = 0;
  // A line is left after each, since the last vector of a patch may reach past its end.
  const claim = (wanted: number): number => {
    const address = bytes;
    bytes += LINE_BYTES * (Math.ceil(wanted / LINE_BYTES) + 1);
    return address;
  };
  for (const call of graphs.flatMap(({ kernels }) => kernels)) {
    scratch.set(call, claim(POOLED_KERNELS[call.op].scratchBytes(call)));
    for (const binding of operandsOf(call)) {
      const length = elementCount(shapeAt(binding.shape, maxRows));
      if (!operands.has(binding.index)) operands.set(binding.index, { binding, length, address: claim(4 * length) });
    }
  }
  return { bytes, operands, scratch };
}

export function kernelsFit(graphs: readonly Graph[], maxRows: number): boolean {
  return layOut(graphs, maxRows).bytes < MOST_BYTES;
}

/** For each graph, the kernels that follow it. Call it before any session has asked `buffers` for a view. */
export function openKernels(graphs: readonly Graph[], buffers: Buffers, maxRows: number): ((rows: number) => void)[][] {
  const { bytes, operands, scratch } = layOut(graphs, maxRows);
  if (bytes === 0) return graphs.map(() => []);
  const memory = new WebAssembly.Memory({ initial: Math.ceil(bytes / PAGE_BYTES) });
  for (const { binding, address, length } of operands.values()) {
    buffers.place(binding, new (binding.dtype === 'int32' ? Int32Array : Float32Array)(memory.buffer, address, length));
  }
  return graphs.map(({ kernels }) =>
    kernels.map((call) => {
      const addresses = [...operandsOf(call).map(({ index }) => operands.get(index)?.address), scratch.get(call)];
      return POOLED_KERNELS[call.op].open(call, { memory, addresses: addresses as number[] });
    }),
  );
}
