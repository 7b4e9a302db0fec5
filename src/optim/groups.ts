import type { GroupSpec, NamePattern, OptimizerSpec } from './spec.ts';

/** A string matches whole path segments: `dense`, `kernel` and `dense/kernel` all match `dense/kernel`. */
export function matches(pattern: NamePattern, weightName: string): boolean {
  if (typeof pattern !== 'string') return new RegExp(pattern.source, pattern.flags).test(weightName);
  // When a layer's name is used twice in a process, tfjs numbers the later weights: `dense/kernel_1`.
  return [weightName, weightName.replace(/_\d+$/, '')].some((name) => `/${name}/`.includes(`/${pattern}/`));
}

/** The settings of one weight. Every group that matches applies, and a later one wins. */
export function settingsOf(spec: OptimizerSpec, weightName: string): Required<Omit<GroupSpec, 'match'>> {
  const groups = spec.groups?.filter(({ match }) => match.some((pattern) => matches(pattern, weightName))) ?? [];
  return groups.reduce<Required<Omit<GroupSpec, 'match'>>>(
    (settings, group) => ({
      learningRate: group.learningRate ?? settings.learningRate,
      weightDecay: group.weightDecay ?? settings.weightDecay,
      frozen: group.frozen ?? settings.frozen,
    }),
    { learningRate: spec.learningRate, weightDecay: spec.weightDecay, frozen: false },
  );
}
