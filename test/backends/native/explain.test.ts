import { Estimator } from 'shardfit';
import { describe, expect, test } from 'vitest';
import { nativeBackend } from '../../../src/backends/native/backend.ts';
import { compile } from '../../../src/compiler/compile.ts';
import { classifier, LOSS } from '../../estimator/support.ts';
import { processors } from './processors.ts';

const INSTRUCTION = /^ {4}.*\bvfmadd\d+ps\b/m;

function explained(options = {}): Promise<string> {
  const estimator = Estimator.fromModel({ model: classifier({ units: 40 }), loss: LOSS, optimizer: 'sgd' });
  return estimator.explain({ print: false, ...options });
}

describe('explain', () => {
  test('names the native back end and lists fused kernels with their layers', async () => {
    const text = await explained();
    expect(text).toMatch(/^Back end: native \(AVX(2|-512)\)$/m);
    const kernels = text.split('\nKernels:\n')[1];
    expect(kernels).toMatch(/= product \[rows, 40\] over \[3\]: .*# .*hidden/);
    expect(kernels).toMatch(/= product \[.*\] over \[rows\]/);
    expect(kernels).not.toMatch(INSTRUCTION);
  });

  test('with disassemble adds instructions under the same kernels', async () => {
    const listing = await explained({ disassemble: true });
    expect(listing).toMatch(INSTRUCTION);
    const kernelsIn = (text: string): string[] =>
      text
        .split('\nKernels:\n')[1]
        .split('\n')
        .filter((line) => !line.startsWith(' '));
    expect(kernelsIn(listing)).toEqual(kernelsIn(await explained()));
  });
});

test.each(processors)('the disassembly for $instructionSet.name has its own registers', async (processor) => {
  const { program } = await compile({
    model: classifier({ units: 40 }),
    mode: 'train',
    engine: 'compiled',
    losses: [LOSS],
  });
  const listing = await nativeBackend(processor).describe(program, { threads: 2, maxRows: 32, disassemble: true });
  expect(/\bzmm\d/.test(listing)).toBe(processor.instructionSet.name === 'AVX-512');
  expect(listing).toMatch(INSTRUCTION);
  expect(listing).toContain('-- threads meet');
});
