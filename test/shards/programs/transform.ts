import { RATES, rounded } from './prices.ts';

const FEE = 0.26;

/** Uses what transpilers rewrite: inner helpers, imported names, spreads, async and dynamic imports. */
export async function transformed(XShards, cluster): Promise<string> {
  const shards = await XShards.from([{ price: 1 }, { price: 2 }], { cluster, partitions: 2 });
  const result = await shards.transformShard(async (table, currency: string) => {
    const { closest } = await import('fastest-levenshtein');
    const { posix } = await import('node:path');
    function converted(price: number): number {
      return price * (RATES.get(currency) ?? 1) + FEE;
    }
    const label = (): string => posix.join(closest('eur', ['euro', 'dollar']), currency);
    return table.toArray().map((row) => ({ ...row, total: rounded(converted(row.price)), label: label() }));
  }, 'EUR');
  return JSON.stringify(await result.head());
}
