/** What readers ask of executors. Each format is loaded when it is first read. */
import type { TaskContext } from '../../src/cluster/contract.ts';
import type { CsvLayout } from './csv/layout.ts';
import type { TextReport, TextRequest } from './text/parse.ts';

export { discardCopies, receiveBytes, seeFiles } from './files/access.ts';

export async function parseCsv(request: TextRequest<CsvLayout>, context: TaskContext): Promise<TextReport> {
  const [{ parseText }, { splitCsv }] = await Promise.all([import('./text/parse.ts'), import('./csv/split.ts')]);
  return parseText(request, context, splitCsv);
}
