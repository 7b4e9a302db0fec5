import { suite } from '../../vitest.config.ts';

/** Tests that open what a fit writes in real TensorBoard (from conda-forge) and real Chromium (from PATH). */
export default suite('viewers', ['viewers/*']);
