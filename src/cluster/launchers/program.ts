import { type ChildProcess, execFile, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { promisify } from 'node:util';

const run = promisify(execFile);
const OUTPUT_KEPT = 12_000;
const COMMAND_TIMEOUT_MS = 120_000;

/** Runs a program and returns its stdout. An error includes the program's stderr, but never its input. */
export async function outputOf(command: string, args: readonly string[], input = ''): Promise<string> {
  const running = run(command, args, { timeout: COMMAND_TIMEOUT_MS, maxBuffer: 2 ** 26 });
  // A program that exits without reading is reported through its exit code.
  running.child.stdin?.on('error', () => {}).end(input);
  try {
    return (await running).stdout;
  } catch (error) {
    const { stderr, message } = error as Error & { stderr?: string };
    throw new Error(`${command} failed: ${stderr?.trim() || message}`);
  }
}

export async function requireProgram(command: string, advice: string): Promise<void> {
  if (process.platform === 'win32') {
    throw new Error(`shardfit runs ${command} through a POSIX shell, which Windows lacks. Use WSL, or Cluster.listen.`);
  }
  await outputOf('/bin/sh', ['-c', 'found=$(command -v "$1") && test -x "$found"', 'sh', command]).catch(() => {
    throw new Error(`The program "${command}" was not found. ${advice}`);
  });
}

// Each script waits for the end of its standard input, a pipe that closes when the driver ends, even by SIGKILL.

const RUN_UNTIL_RELEASED = `
exec 3<&0
"$@" </dev/null 3<&- &
program=$!
{ read -r _ <&3; kill "$program"; } >/dev/null 2>&1 &
watcher=$!
wait "$program"
status=$?
kill "$watcher" 2>/dev/null
exit "$status"`;

// The output is held back until the program ends, since a write to a dead driver's pipe would end it early.
const RUN_WHEN_RELEASED = `
read -r _
output=$("$@" 2>&1)
status=$?
printf '%s' "$output"
exit "$status"`;

/** A program tied to the driver's lifetime, so that no job stays on the cluster manager, however the driver exits. */
export class TetheredProgram {
  /** Resolves with the exit code or signal. */
  readonly ended: Promise<number | string>;
  readonly #child: ChildProcess;
  #output = '';

  private constructor(script: string, command: readonly string[], env?: Record<string, string>) {
    const child = spawn('/bin/sh', ['-c', script, 'sh', ...command], {
      env: { ...process.env, ...env },
      detached: true,
    });
    this.#child = child;
    child.unref();
    (child.stdin as Socket).unref().on('error', () => {});
    for (const stream of [child.stdout, child.stderr] as Socket[]) {
      stream.setEncoding('utf8').unref();
      stream.on('data', (text: string) => {
        this.#output += text;
        // Keeps both ends: a Java stack trace has its cause at the top, and a long log its latest lines at the bottom.
        if (this.#output.length > OUTPUT_KEPT) {
          this.#output = `${this.#output.slice(0, OUTPUT_KEPT / 4)}\n[...]\n${this.#output.slice(-OUTPUT_KEPT / 2)}`;
        }
      });
    }
    this.ended = new Promise((resolve) => {
      child.once('close', (code, signal) => resolve(code ?? signal ?? 'unknown'));
      child.once('error', (error) => resolve(error.message));
    });
  }

  /** Starts the command now. It gets SIGTERM on release. */
  static untilReleased(command: readonly string[], env: Record<string, string>): TetheredProgram {
    return new TetheredProgram(RUN_UNTIL_RELEASED, command, env);
  }

  /** Runs the command on release. */
  static whenReleased(command: readonly string[]): TetheredProgram {
    return new TetheredProgram(RUN_WHEN_RELEASED, command);
  }

  get output(): string {
    return this.#output.trim();
  }

  /** Closes the script's standard input, as the driver's exit would. */
  release(): Promise<number | string> {
    this.#child.stdin?.end();
    return this.ended;
  }
}
