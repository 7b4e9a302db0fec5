/** Within each family, a later type holds the values of the earlier ones. */
const FAMILIES = {
  'whole numbers': ['int32', 'whole', 'int64'],
  floats: ['float32'],
  bytes: ['text', 'binary'],
} as const;

export type ItemType = (typeof FAMILIES)[keyof typeof FAMILIES][number];

/** The type and the range of lengths that a feature has in a set of records. */
export interface ExampleFeatureInfo {
  /** Undefined if no record had a value for the feature. */
  readonly type?: ItemType;
  readonly shortest: number;
  readonly longest: number;
}

export function mergeFeatureInfo(
  name: string,
  known: ExampleFeatureInfo | undefined,
  found: ExampleFeatureInfo,
): ExampleFeatureInfo {
  if (known === undefined) return found;
  const type =
    known.type && found.type && known.type !== found.type
      ? wider(name, known.type, found.type)
      : (known.type ?? found.type);
  return { type, shortest: Math.min(known.shortest, found.shortest), longest: Math.max(known.longest, found.longest) };
}

function wider(name: string, ...types: ItemType[]): ItemType {
  const families: [string, readonly ItemType[]][] = Object.entries(FAMILIES);
  const [one, other] = types.map((type) => families.findIndex(([, members]) => members.includes(type)));
  if (one === other) return families[one][1].findLast((type) => types.includes(type)) as ItemType;
  throw new TypeError(
    `readTfRecord: feature "${name}" holds ${families[one][0]} in some records and ${families[other][0]} in others.`,
  );
}
