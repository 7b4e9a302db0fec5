/** Metrics of how a model orders the candidates of each group, such as the items offered to one user. */
import { z } from 'zod';
import { BuiltInMetric, CLASSIFIER, defineMetric, type MetricDefinition, type Scoring } from './built-in.ts';
import { exactMean } from './exact-sum.ts';
import { actualClass, positiveScore } from './labels.ts';
import type { ClassifierOptions } from './metric.ts';

export interface RankingOptions extends ClassifierOptions {
  /** The column whose equal values make a group. Its rows may lie in any partitions. */
  groupCol: string;
  /** How many of a group's best-scored rows count. Default 10. */
  k?: number;
}

interface Candidate {
  readonly score: number;
  readonly relevance: number;
}

/** Only the first k of a group can matter, however its rows are split. */
interface Group {
  readonly ranked: Candidate[];
  /** The largest relevances above zero. */
  readonly ideal: number[];
}

interface Tally {
  groups: Map<number, Group>;
  sawNaN: boolean;
}

// Ties count against the relevant row; otherwise a model that gives every row one score would be perfect.
const outranks = (a: Candidate, b: Candidate): boolean =>
  a.score > b.score || (a.score === b.score && a.relevance < b.relevance);
const exceeds = (a: number, b: number): boolean => a > b;

function keepBest<Item>(list: Item[], item: Item, k: number, precedes: (a: Item, b: Item) => boolean): void {
  let position = list.length;
  while (position > 0 && precedes(item, list[position - 1])) position--;
  if (position >= k) return;
  list.splice(position, 0, item);
  if (list.length > k) list.pop();
}

function groupOf({ groups }: Tally, key: number): Group {
  let group = groups.get(key);
  if (!group) {
    group = { ranked: [], ideal: [] };
    groups.set(key, group);
  }
  return group;
}

function rankingScoring(k: number, score: (group: Group) => number): Scoring<Tally> {
  return {
    empty: () => ({ groups: new Map(), sawNaN: false }),
    add(tally, batch) {
      const { rows, predictions, labels, classes, groups } = batch;
      if (!groups) throw new RangeError('the batch has no groups.');
      if (classes > 2 || predictions.length !== rows * classes) {
        throw new RangeError(`it ranks rows by one score or two classes, but a row has ${predictions.length / rows}.`);
      }
      for (let row = 0; row < rows; row++) {
        const relevance = classes === 1 ? labels[row] : actualClass(batch, row);
        if (!(relevance >= 0)) throw new RangeError(`a label is ${relevance}, but relevance must be 0 or more.`);
        const candidate = { score: positiveScore(batch, row), relevance };
        const { ranked, ideal } = groupOf(tally, groups[row]);
        if (Number.isNaN(candidate.score)) tally.sawNaN = true;
        keepBest(ranked, candidate, k, outranks);
        if (relevance > 0) keepBest(ideal, relevance, k, exceeds);
      }
    },
    merge(a, b) {
      const merged: Tally = { groups: new Map(), sawNaN: a.sawNaN || b.sawNaN };
      for (const [key, group] of [...a.groups, ...b.groups]) {
        const { ranked, ideal } = groupOf(merged, key);
        for (const candidate of group.ranked) keepBest(ranked, candidate, k, outranks);
        for (const relevance of group.ideal) keepBest(ideal, relevance, k, exceeds);
      }
      return merged;
    },
    result: ({ groups, sawNaN }) =>
      sawNaN ? NaN : exactMean([...groups.values()].filter(({ ideal }) => ideal.length > 0).map(score)),
  };
}

const RANKING = { ...CLASSIFIER, groupCol: z.string().min(1), k: z.number().int().min(1).default(10) };

function defineRanking(name: string, key: string, score: (group: Group) => number): MetricDefinition {
  return defineMetric(name, RANKING, ({ k }) => ({
    key,
    higherIsBetter: true,
    cheap: false,
    scoring: rankingScoring(k, score),
  }));
}

/** Of the groups that have a row with a label above 0, the share that have one among their first `k`. */
export class HitRatio extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineRanking('HitRatio', 'hitRatio', ({ ranked }) =>
    Number(ranked.some(({ relevance }) => relevance > 0)),
  );

  constructor(options: RankingOptions) {
    super(HitRatio.definition, options);
  }
}

const discountedGain = (relevances: number[]): number =>
  relevances.reduce((gain, relevance, position) => gain + relevance / Math.log2(position + 2), 0);

/** The discounted gain of a group's first `k` rows over the best possible, averaged over groups with a label above 0. */
export class NDCG extends BuiltInMetric {
  /** @internal */
  static readonly definition = defineRanking(
    'NDCG',
    'ndcg',
    ({ ranked, ideal }) => discountedGain(ranked.map(({ relevance }) => relevance)) / discountedGain(ideal),
  );

  constructor(options: RankingOptions) {
    super(NDCG.definition, options);
  }
}
