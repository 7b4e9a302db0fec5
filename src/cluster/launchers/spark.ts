import { mkdtemp, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { z } from 'zod';
import { command, type ManagerOptions, managerSchema, text } from '../options.ts';
import { TOKEN_VARIABLE } from '../protocol.ts';
import { bytesFromSize, memoryForData, requestedMebibytes } from '../resources.ts';
import { BUNDLED_PACKAGE, writeBundle } from './bundle.ts';
import { executorScript } from './installation.ts';
import { type ExecutorJob, type Launcher, type LaunchRequest, managerDefaults } from './launcher.ts';
import { requireProgram, TetheredProgram } from './program.ts';
import { RESTARTING, submit } from './submission.ts';

export interface SparkClusterOptions extends ManagerOptions {
  /** As for spark-submit: 'spark://host:7077', 'yarn' or 'k8s://https://host:6443'. */
  readonly master: string;
  /** Spark settings, which override shardfit's own. */
  readonly conf?: Readonly<Record<string, string | number | boolean>>;
  /** More arguments for spark-submit. */
  readonly args?: readonly string[];
  /** Default: the one in SPARK_HOME, or else on the PATH. */
  readonly sparkSubmit?: string;
  /** Node on the workers. Default: the driver's path if it exists there, or else `node` on their PATH. */
  readonly node?: string;
  /** More npm packages to ship, for functions that import them. */
  readonly packages?: readonly string[];
  /** The absolute path of shardfit on the workers. With it, nothing is shipped. */
  readonly packageDir?: string;
}

const ARCHIVE_NAME = 'shardfit';
const OVERHEAD = 'spark.executor.memoryOverhead';
/** The JVM's memory beyond its heap, including the Python worker. This is Spark's own minimum overhead. */
const SPARKS_OWN_MEBIBYTES = 384;

/**
 * The Spark application: one ordinary task for each executor, so that Spark reruns one without touching the others. The
 * token is sent in the task's closure, which unlike arguments, settings and files appears in no log or web page.
 */
const APPLICATION = `import collections, json, os, subprocess, sys
from pyspark import SparkContext, SparkFiles

request = json.loads(sys.argv[1])
token = os.environ["${TOKEN_VARIABLE}"]

def run(_):
    node = next((path for path in request["nodes"] if os.path.exists(path)), request["nodes"][-1])
    bundle = SparkFiles.get("${ARCHIVE_NAME}")
    script = os.path.join(bundle, request["script"])
    # The executor exits when this pipe closes, as it does if Spark kills this worker.
    executor = subprocess.Popen(
        request["prefix"] + [node, script] + request["arguments"],
        cwd=bundle if os.path.isdir(bundle) else None,
        env=dict(os.environ, ${TOKEN_VARIABLE}=token),
        stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace",
    )
    last_lines = collections.deque(maxlen=20)
    for line in executor.stdout:
        sys.stderr.write(line)
        last_lines.append(line)
    if executor.wait() != 0:
        raise RuntimeError("The executor ended with code %d: %s" % (executor.returncode, "".join(last_lines)))
    return []

spark = SparkContext()
spark.setLogLevel("WARN")
try:
    # Added here, because --archives would replace the user's archives or be replaced by them. PySpark wraps it from 3.3.
    if request["bundle"]:
        spark._jsc.sc().addArchive(request["bundle"])
    spark.parallelize(range(request["executors"]), request["executors"]).mapPartitions(run).collect()
except Exception as error:
    sys.exit("\\n".join(line for line in str(error).splitlines() if not line.startswith("\\t")))
finally:
    spark.stop()
`;

/**
 * YARN and Kubernetes kill an executor that uses more memory than was requested, and Spark's default leaves Node very
 * little. So on those an executor always gets a memory budget, derived from the user's overhead setting if there is
 * one.
 */
function sparkMemory({ master, memory, conf, args = [] }: SparkClusterOptions): number | string | undefined {
  if (memory !== undefined || !/^(yarn|k8s:)/.test(master)) return memory;
  const inArguments = args.findLast((arg) => arg.replace(/^--conf=/, '').startsWith(`${OVERHEAD}=`));
  const requested = inArguments?.split('=').at(-1) ?? conf?.[OVERHEAD];
  if (requested === undefined) return '1GB';
  // To Spark, a bare number is mebibytes.
  const overhead = bytesFromSize(String(requested).replace(/\d$/, '$&m'), OVERHEAD);
  return memoryForData(Math.max(overhead - SPARKS_OWN_MEBIBYTES * 2 ** 20, overhead / 2));
}

function sparkSettings(options: SparkClusterOptions, executors: number): Record<string, string | number | boolean> {
  const { threads = 1, memory, memoryOverhead } = options;
  return {
    'spark.executor.instances': executors,
    'spark.executor.cores': threads,
    'spark.task.cpus': threads,
    'spark.cores.max': executors * threads,
    // The JVM only waits for Node, whose memory counts as overhead.
    'spark.executor.memory': '512m',
    ...(memory && { [OVERHEAD]: `${requestedMebibytes(memory, memoryOverhead) + SPARKS_OWN_MEBIBYTES}m` }),
    'spark.dynamicAllocation.enabled': false,
    'spark.speculation': false,
    'spark.task.maxFailures': 16,
    'spark.ui.showConsoleProgress': false,
    'spark.log.level': 'WARN',
    ...options.conf,
  };
}

async function start(request: LaunchRequest, options: SparkClusterOptions): Promise<ExecutorJob> {
  const { master, node, packageDir, packages = [], args = [] } = options;
  const { SPARK_HOME } = process.env;
  const { sparkSubmit = SPARK_HOME ? join(SPARK_HOME, 'bin/spark-submit') : 'spark-submit' } = options;
  await requireProgram(sparkSubmit, 'Install Spark, and set SPARK_HOME or the `sparkSubmit` option.');

  const folder = await mkdtemp(join(tmpdir(), 'shardfit-spark-'));
  const removal = TetheredProgram.whenReleased(['rm', '-rf', folder]);
  try {
    const application = join(folder, 'shardfit_executors.py');
    await writeFile(application, APPLICATION);
    const job = submit(
      [
        sparkSubmit,
        ...['--master', master, '--deploy-mode', 'client', '--name', 'shardfit'],
        ...Object.entries(sparkSettings(options, request.executors)).flatMap(([key, value]) => [
          '--conf',
          `${key}=${value}`,
        ]),
        ...args,
        application,
        JSON.stringify({
          executors: request.executors,
          bundle: packageDir ? null : `${pathToFileURL(await writeBundle(folder, packages))}#${ARCHIVE_NAME}`,
          prefix: RESTARTING,
          nodes: node ? [node] : [process.execPath, 'node'],
          script: executorScript(packageDir ?? BUNDLED_PACKAGE),
          arguments: [...request.executorArguments, '--until-stdin-ends'],
        }),
      ],
      request,
    );
    return { ...job, stop: () => job.stop().finally(() => removal.release()) };
  } catch (error) {
    await removal.release();
    throw error;
  }
}

/** One long Spark task for each executor. @internal */
export const spark: Launcher<SparkClusterOptions> = {
  name: 'spark',
  schema: managerSchema.extend({
    ...command,
    master: text,
    conf: z.record(z.string(), z.union([z.string(), z.number(), z.boolean()])).optional(),
    sparkSubmit: text.optional(),
    packages: z.array(text).readonly().optional(),
  }),
  replacementSeconds: 30,
  choose(options) {
    const host = options.host ?? (/^local(\[|$)/.test(options.master) ? '127.0.0.1' : undefined);
    return managerDefaults({ ...options, host, memory: sparkMemory(options) });
  },
  start,
};
