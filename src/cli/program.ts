import { createRequire } from 'node:module';
import { Command, Option } from 'commander';
import { asList, asNumber, asNumbers, COLUMN_FLAGS, type JobFlag, READ_FLAGS, TRAINING_FLAGS } from './flags.ts';

const EXAMPLES = `
Examples:
  shardfit inspect penguins.csv
  shardfit train penguins.csv --label species --out runs/penguins
  shardfit predict runs/penguins new.csv --out scored.csv

Exit codes:
  0 done   1 training or the cluster failed   2 a mistake in the flags, the job or the data
  130, 143 stopped by Ctrl-C or SIGTERM; train leaves a checkpoint for --resume`;

const DATA = 'CSV, TSV, JSON, Parquet or Arrow files, folders or patterns';
const CONFIG = 'a job file; flags override it';
const THRESHOLD = "for two classes, predict the second from this probability up (default: the model's threshold)";
const RUN = 'the folder that train wrote';

function asErrorLine(text: string): string {
  return text
    .trim()
    .replaceAll('\n', ' ')
    .replace(/^error:/, 'shardfit:');
}

export function createProgram(): Command {
  const program = new Command('shardfit')
    .description('Trains a neural network on a table, across processes and machines.')
    .version(createRequire(import.meta.url)('shardfit/package.json').version)
    .option('--debug', 'show the stack of an error')
    .addHelpText('after', EXAMPLES)
    .configureOutput({ outputError: (text, write) => write(`${asErrorLine(text)}\n`) })
    .exitOverride();

  const command = (name: string, description: string, ...examples: string[]): Command =>
    program
      .command(name)
      .description(description)
      .addHelpText('after', `\nExamples:\n${examples.map((example) => `  shardfit ${name} ${example}`).join('\n')}`);

  const train = command(
    'train',
    'train a model, and save the best one with a report',
    'diamonds.csv --label cut --out runs/cut',
    'diamonds.csv --label price --exclude x,y,z --hidden 256,128 --out runs/price --ui',
    '--config job.yaml --seed 2',
    '--resume --out runs/cut',
  )
    .argument('[data...]', DATA)
    .option('-o, --out <dir>', 'where the model, its checkpoints and its report go')
    .option('-c, --config <file>', CONFIG)
    .option('--resume', 'continue the run in --out')
    .option('--overwrite', 'replace the run in --out')
    .option('--ui', 'serve a live page on this machine')
    .addOption(new Option('--ui-port <port>', 'the same, on this port').argParser(asNumber));
  withJobFlags(train).action(async (data, flags) => (await import('./commands/train.ts')).train(data, flags));

  const crossValidate = command(
    'cross-validate',
    'train and score on each of several folds, and save nothing',
    'penguins.csv --label species',
    'sales.csv --label units --time-col day',
    'visits.csv --label relapse --group-by patient --exclude patient',
  )
    .argument('[data...]', DATA)
    .option('-c, --config <file>', CONFIG)
    .option('--folds <n>', 'the number of folds', asNumber, 5)
    .option('--no-stratify', 'do not give each fold the same mix of classes')
    .addOption(
      new Option('--group-by <a,b,…>', 'keep rows with equal values in these columns in one fold')
        .argParser(asList)
        .conflicts('timeCol'),
    )
    .option('--time-col <column>', 'score each fold on later rows than it trains on');
  withJobFlags(crossValidate).action(async (data, flags) =>
    (await import('./commands/cross-validate.ts')).crossValidateJob(data, flags),
  );

  const tune = command(
    'tune',
    'search for the settings with the best validation score',
    'diamonds.csv --label cut --space space.yaml --trials 30 --out searches/cut',
    '--config job.yaml --space space.yaml --max-seconds 600 --best-by auc --out searches/churn',
  )
    .argument('[data...]', DATA)
    .requiredOption('--space <file>', 'keys of a job, each with a list or with { min, max, log, integer }')
    .requiredOption('-o, --out <dir>', 'where the trials and the best job go')
    .option('-c, --config <file>', CONFIG)
    .option('--trials <n>', 'the number of trials (default: 20, unless --max-seconds limits the search)', asNumber)
    .option('--no-stop-early', 'run poor trials to their end too')
    .option('--resume', 'with the same command, continue the search in --out');
  withJobFlags(tune).action(async (data, flags) => (await import('./commands/tune.ts')).tuneJob(data, flags));

  const evaluate = command('evaluate', 'score a trained model on rows that have the label', 'runs/cut test.csv --json')
    .option('--metrics <a,b,…>', 'the metrics to report (default: those used in training)', (text) => text.split(','))
    .option('--threshold <probability>', THRESHOLD, asNumber);
  withModelAndData(evaluate).action(async (dir, data, flags) =>
    (await import('./commands/evaluate.ts')).evaluate(dir, data, flags),
  );

  const predict = command('predict', 'write the rows with their predictions', 'runs/cut new.csv --out scored.csv')
    .requiredOption('-o, --out <file>', 'a .csv, .tsv, .parquet or .arrow file')
    .option('--threshold <probability>', THRESHOLD, asNumber)
    .option('--partition-by <a,b,…>', 'make --out a folder, with subfolders such as year=2024', asList)
    .option('--overwrite', 'replace the file');
  withModelAndData(predict).action(async (dir, data, flags) =>
    (await import('./commands/predict.ts')).predict(dir, data, flags),
  );

  const importance = command('importance', 'show which columns a trained model depends on', 'runs/cut test.csv')
    .option('--metric <name>', 'the score that shuffling a column makes worse (default: the first it was trained with)')
    .option('--repeats <n>', 'how often each column is shuffled (default: 5)', asNumber)
    .option('--seed <n>', "fixes the shuffles (default: the model's)", asNumber);
  withModelAndData(importance).action(async (dir, data, flags) =>
    (await import('./commands/importance.ts')).importance(dir, data, flags),
  );

  command('serve', 'answer JSON records over HTTP', 'runs/cut', 'runs/cut --port 9000 --max-rows 100')
    .argument('<dir>', RUN)
    .option('--host <address>', 'the address to listen on', '127.0.0.1')
    .option('--port <port>', 'the port, or 0 for a free one', asNumber, 8080)
    .option('--max-body <size>', 'the largest request', '1MB')
    .option('--max-rows <n>', 'the most records in a request', asNumber, 1000)
    .option('--timeout <seconds>', 'the time a client has to send a request, and to read a response', asNumber, 10)
    .option('--json', 'print the address as JSON')
    .option('-q, --quiet', 'print only failures')
    .action(async (dir, flags) => (await import('./commands/serve.ts')).serve(dir, flags));

  withModule(command('export', 'write a trained model as ONNX or for Keras', 'runs/cut --onnx cut.onnx'))
    .argument('<dir>', RUN)
    .option('--onnx <file>', 'the ONNX file to write')
    .option('--keras <file>', 'the .keras file to write instead')
    .option('--include-encoder', "make the exported model take the table's raw columns")
    .option('--overwrite', 'replace the file')
    .option('--json', 'print the result as JSON')
    .action(async (dir, flags) => (await import('./commands/export.ts')).exportRun(dir, flags));

  const inspect = command('inspect', 'show the columns of a table: types, missing values and ranges', 'diamonds.csv');
  addFlags(withRunFlags(inspect.argument('<data...>', DATA)), 'Reading:', READ_FLAGS).action(async (data, flags) =>
    (await import('./commands/inspect.ts')).inspect(data, flags),
  );

  command('schema', 'print the JSON Schema of a job file, for an editor', '> job.schema.json').action(async () =>
    (await import('./job/json-schema.ts')).printSchema(),
  );

  command('executor', 'work for a driver that listens', '--driver ws://127.0.0.1:7077 --token-file token.txt')
    .requiredOption('--driver <url>', 'the address that the driver printed')
    .option('--token-file <file>', 'holds the token (default: the variable SHARDFIT_TOKEN)')
    .option('--advertise <address>', 'where peers find this executor: an address, a name, an interface or a subnet')
    .option('--threads <n>', 'compute threads (default: every core)', asNumber)
    .option('--memory <size>', 'data to hold before spilling to disk, such as 4GB')
    .option('--ca <file>', "the authority that signed the driver's own certificate")
    .option('--wait <seconds>', 'how long to try while the driver is not there (default: 60)', asNumber)
    .action(async (flags) => (await import('./commands/executor.ts')).executor(flags));

  return program;
}

function withRunFlags(command: Command): Command {
  return command
    .option('--executors <n>', 'processes to work in (default: by the cores and the size of the data)', asNumber)
    .option('--json', 'print the result as JSON')
    .option('-q, --quiet', 'print no progress');
}

/** Adds the flags that describe what to train. */
function withJobFlags(command: Command): Command {
  addFlags(withRunFlags(command), 'Columns:', COLUMN_FLAGS);
  addFlags(command, 'Training:', TRAINING_FLAGS)
    .option('--hidden <units,…>', 'the hidden widths of a plain network, in place of the default ensemble', asNumbers)
    .option('--dropout <share>', 'dropout after each hidden layer of a plain network', asNumber)
    .option('--learning-rate <rate>', 'the learning rate of a plain network', asNumber);
  return addFlags(command, 'Reading:', READ_FLAGS);
}

/** Adds the arguments and flags of a command that runs a trained model on data. */
function withModelAndData(command: Command): Command {
  command.argument('<dir>', RUN).argument('<data...>', DATA);
  return addFlags(withRunFlags(withModule(command)), 'Reading:', READ_FLAGS);
}

function withModule(command: Command): Command {
  return command.option('--module <file>', "the module with the model's own layers or loss, if it has any");
}

function addFlags(command: Command, heading: string, flags: readonly JobFlag[]): Command {
  command.optionsGroup(heading);
  for (const { option } of flags) command.addOption(option);
  return command;
}
