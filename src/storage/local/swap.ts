/** Linux and macOS can exchange two folders atomically, but Node has no function for it. */
import type koffi from 'koffi';
import { importUnbundled } from '../unbundled.ts';

const CURRENT_FOLDER = -100;
/** RENAME_EXCHANGE on Linux and RENAME_SWAP on macOS. */
const EXCHANGE = 2;

type Exchange = (first: string, second: string) => number;

async function findCall(): Promise<Exchange> {
  const libc = (await importUnbundled<{ default: typeof koffi }>('koffi', 'Replacing a folder')).default.load(null);
  if (process.platform === 'darwin') {
    const renamex = libc.func('int renamex_np(const char *, const char *, unsigned int)');
    return (first, second) => renamex(first, second, EXCHANGE);
  }
  const renameat2 = libc.func('int renameat2(int, const char *, int, const char *, unsigned int)');
  return (first, second) => renameat2(CURRENT_FOLDER, first, CURRENT_FOLDER, second, EXCHANGE);
}

let call: Promise<Exchange | undefined> | undefined;

/** Returns false, with nothing changed, if the system or the file system does not support the exchange. */
export async function swapPaths(first: string, second: string): Promise<boolean> {
  call ??= findCall().catch(() => undefined);
  return (await call)?.(first, second) === 0;
}
