/** The flags that stand for one key of a job. */
import { InvalidArgumentError, Option } from 'commander';
import { advisesOption } from '../wording/options.ts';

export interface JobFlag {
  readonly option: Option;
  readonly path: readonly string[];
}

export function asNumber(text: string): number {
  if (text.trim() === '' || !Number.isFinite(Number(text))) throw new InvalidArgumentError('It must be a number.');
  return Number(text);
}

export function asList(text: string, earlier: string[] = []): string[] {
  return [...earlier, ...text.split(',').map((item) => item.trim())];
}

export function asNumbers(text: string): number[] {
  return text === '' ? [] : asList(text).map(asNumber);
}

function asTypes(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const pairs = asList(text).map((pair) => /^(.*)=(\w+)$/.exec(pair)?.slice(1));
  if (pairs.includes(undefined)) throw new InvalidArgumentError('Write it as zip=string,age=float32.');
  return { ...earlier, ...Object.fromEntries(pairs as string[][]) };
}

/** Repeated conditions are combined with AND. A column may have one list, or the two ends of a range. */
function asConditions(text: string, earlier: Record<string, object> = {}): Record<string, object> {
  const [, name, relation, value] = /^([^<>=!]+?)\s*([<>]?=)\s*(?!=)(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError("Write it as region=n,s or 'year>=2023' or 'year<=2024'.");
  const end = relation === '>=' ? 'min' : 'max';
  const before = Object.hasOwn(earlier, name) ? earlier[name] : undefined;
  if (before && (relation === '=' || Array.isArray(before) || end in before)) {
    throw new InvalidArgumentError(`There is a condition on "${name}" already. List values as in region=n,s.`);
  }
  return { ...earlier, [name]: relation === '=' ? asList(value) : { ...before, [end]: value } };
}

/** A shell makes a real tab hard to type. */
function asCharacter(text: string): string {
  return text === '\\t' || text === 'tab' ? '\t' : text;
}

function flag<Value>(
  path: string,
  flags: string,
  help: string,
  parse?: (text: string, earlier: Value) => Value,
): JobFlag {
  const option = new Option(flags, help);
  return { option: parse ? option.argParser(parse) : option, path: path.split('.') };
}

export const READ_FLAGS = [
  flag('data.names', '--names <a,b,…>', 'names for all the columns', asList),
  flag('data.header', '--header', 'the first row names the columns (default: inferred)'),
  flag('data.header', '--no-header', 'the first row is data'),
  flag('data.sep', '--sep <character>', 'the field separator (default: inferred)', asCharacter),
  flag('data.nullValues', '--null-values <a,b,…>', 'the markers of a missing value', asList),
  flag(
    'data.dtype',
    '--dtype <column=type,…>',
    'column types to use instead of inferring them, as in zip=string',
    asTypes,
  ),
  flag('data.decimal', '--decimal <mark>', '"." or ","'),
  flag('data.dateOrder', '--date-order <order>', 'dmy or mdy'),
  flag('data.encoding', '--encoding <name>', 'such as windows-1252 or utf-16le (default: UTF-8)'),
  flag('data.quote', '--quote <character>', 'the quote character (default: ")'),
  flag('data.escape', '--escape <character>', 'the character that escapes a quote inside a quoted field'),
  flag('data.comment', '--comment <character>', 'leave out lines that begin with it'),
  flag('data.skipRows', '--skip-rows <n>', 'lines above the table', asNumber),
  flag('data.skipBelowHeader', '--skip-below-header <n>', 'rows between the header and the data', asNumber),
  flag('data.skipFooter', '--skip-footer <n>', 'lines below the table', asNumber),
  flag('data.skipMalformed', '--skip-malformed', 'leave out malformed rows, and count them'),
  flag(
    'data.partitionCols',
    '--partition-cols',
    'make columns of folders such as year=2024, for a pattern or a list too',
  ),
  flag('data.partitionCols', '--no-partition-cols', 'make no columns of such folders'),
  flag(
    'data.where',
    '--where <condition>',
    "read only matching folders, as in region=n,s or 'year>=2023'",
    asConditions,
  ),
];

export const COLUMN_FLAGS = [
  flag('features.labelCol', '--label <column>', 'the column to predict'),
  flag('features.task', '--task <task>', 'classification or regression (default: inferred from the label)'),
  flag('features.featureCols', '--features <a,b,…>', 'the columns to learn from (default: all usable ones)', asList),
  flag('features.excludeCols', '--exclude <a,b,…>', 'columns not to learn from', asList),
  flag('features.categoricalCols', '--categorical <a,b,…>', 'numeric columns to treat as categories', asList),
];

export const TRAINING_FLAGS = [
  flag('data.validation', '--validation <file>', 'rows to validate on'),
  flag(
    'data.validationSplit',
    '--validation-split <share>',
    'or the share of rows to hold out (default: by the size of the data)',
    asNumber,
  ),
  flag('model', '--model <file>', 'a tfjs model.json, a .keras file, or a module that builds a model'),
  flag('loss', '--loss <name>', 'a tfjs loss'),
  flag('metrics', '--metrics <a,b,…>', 'such as accuracy,auc,f1 or rmse,mae', asList),
  flag('optimizer', '--optimizer <name>', 'such as adamw or sgd'),
  flag('training.batchSize', '--batch-size <rows>', 'rows in one step (default: by the size of the data)', asNumber),
  flag('training.epochs', '--epochs <n>', 'stop after this many epochs at the latest', asNumber),
  flag(
    'training.patience',
    '--patience <n>',
    'stop after this many epochs without improvement; 0 disables this',
    asNumber,
  ),
  flag('training.bestBy', '--best-by <score>', 'the validation score that selects the best model'),
  flag(
    'training.thresholdBy',
    '--threshold-by <score>',
    'for two classes, find the threshold with the best f1, accuracy or matthewsCorrelation',
  ),
  flag('training.maxSeconds', '--max-seconds <s>', 'stop training after this long', asNumber),
  flag('seed', '--seed <n>', 'fixes the split, the initial weights and the batches (default: 1)', asNumber),
];

export const JOB_FLAGS = [...READ_FLAGS, ...COLUMN_FLAGS, ...TRAINING_FLAGS];

/** The flags for the library's options that a message advises. */
export function flagsAdvisedBy(message: string): string[] {
  const advised = JOB_FLAGS.filter(({ path }) => advisesOption(message, path[path.length - 1]));
  return advised.map(({ option }) => option.long as string);
}
