export function formatVersionOf(kind: string): number {
  return kind === 'TabularEncoder' ? 2 : 1;
}

/** `source` starts the error's sentence: a path, or what the JSON is. */
export function refuseNewerVersion(kind: string, version: number, source: string): void {
  if (version <= formatVersionOf(kind)) return;
  throw new RangeError(
    `${source} has version ${version} of the ${kind} format, and this shardfit reads up to ${formatVersionOf(kind)}. Upgrade shardfit.`,
  );
}
