/** Enough requests in flight to hide an object store's latency. */
const AT_ONCE = 16;

/** Maps with bounded concurrency. After a failure no item is started, and it throws once the running ones settle. */
export async function concurrently<Item, Result>(
  items: Iterable<Item> | AsyncIterable<Item>,
  work: (item: Item, index: number) => Promise<Result>,
  atOnce = AT_ONCE,
): Promise<Result[]> {
  const results: Result[] = [];
  const failures: { index: number; error: unknown }[] = [];
  async function* numbered(): AsyncGenerator<[number, Item]> {
    let index = 0;
    for await (const item of items) yield [index++, item];
  }
  const waiting = numbered();
  const worker = async (): Promise<void> => {
    let current = Infinity;
    try {
      for await (const [index, item] of waiting) {
        if (failures.length > 0) return;
        current = index;
        results[index] = await work(item, index);
        current = Infinity;
      }
    } catch (error) {
      failures.push({ index: current, error });
    }
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
  // Throws the earliest item's error, so that the message does not depend on timing.
  if (failures.length > 0) throw failures.sort((a, b) => a.index - b.index)[0].error;
  return results;
}
