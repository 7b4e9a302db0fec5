/** The task modules that a driver can name. Each is loaded on first use, so that an executor starts quickly. */
const modules: Record<string, () => Promise<object>> = {
  features: () => import('../../shards/features/tasks.ts'),
  feed: () => import('../../shards/feed/tasks.ts'),
  readers: () => import('../../shards/readers/tasks.ts'),
  shards: () => import('../../shards/tasks.ts'),
  training: () => import('../training/tasks.ts'),
};

/** `name` is a key of the table, or the `file:` URL of a module on the executor's host. */
export function loadModule(name: string): Promise<object> {
  if (name.startsWith('file:')) return import(name);
  if (!Object.hasOwn(modules, name)) throw new RangeError(`Executors have no task module "${name}".`);
  return modules[name]();
}

/** Lets a spare load its code before training has to wait for it. Errors surface when a task needs the module. */
export async function preloadModules(): Promise<void> {
  const loads = [...Object.values(modules), () => import('../backends/native/backend.ts')];
  await Promise.allSettled(loads.map((load) => load()));
}
