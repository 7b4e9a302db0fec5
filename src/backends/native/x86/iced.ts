import { createRequire } from 'node:module';

// `import` would first search its 700 kB of CommonJS for exports, which takes longer than loading it.
export const iced: typeof import('iced-x86') = createRequire(import.meta.url)('iced-x86');
