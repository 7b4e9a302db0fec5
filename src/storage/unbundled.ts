/** Imports by a variable name, which bundlers cannot follow, to keep large and native packages out of bundles. */
export async function importUnbundled<Module>(name: string, user: string): Promise<Module> {
  try {
    return await import(/* webpackIgnore: true */ /* @vite-ignore */ name);
  } catch (cause) {
    const problem = (cause as Error).message;
    throw new Error(`${user} needs the package ${name} installed beside this program: ${problem}`, { cause });
  }
}
