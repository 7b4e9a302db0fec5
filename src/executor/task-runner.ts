import { setMaxListeners } from 'node:events';
import type { Member, TaskContext } from '../cluster/contract.ts';
import { failureFromError } from '../cluster/failure.ts';
import type { Reply, Request } from '../cluster/protocol.ts';
import { taskCaller } from '../cluster/task-caller.ts';
import { type Mesh, MeshChannel } from './mesh.ts';
import { loadModule } from './modules.ts';

type Task = (input: unknown, context: TaskContext) => unknown;

/** Rejects a task's pending sends and receives when it ends or is aborted. It may safely go unhandled. */
export class TaskEnded extends Error {
  override readonly name = 'AbortError';
}

const loaded = new Map<string, Promise<object>>();

async function findTask(module: string, name: string): Promise<Task> {
  if (!loaded.has(module)) loaded.set(module, loadModule(module));
  const task = ((await loaded.get(module)) as Record<string, unknown>)[name];
  if (typeof task !== 'function') throw new RangeError(`The task module "${module}" has no task "${name}".`);
  return task as Task;
}

/** Runs the tasks that one caller, the driver or a peer, asks for. */
export class TaskRunner {
  readonly #self: Member;
  readonly #mesh: Mesh;
  readonly #reply: (reply: Reply) => void;
  readonly #running = new Map<number, AbortController>();

  constructor(self: Member, mesh: Mesh, reply: (reply: Reply) => void) {
    this.#self = self;
    this.#mesh = mesh;
    this.#reply = reply;
  }

  accept(request: Request): void {
    if (request.type === 'call') void this.#run(request);
    else if (request.type === 'abort') this.#running.get(request.call)?.abort(new TaskEnded('The task was aborted.'));
    else throw new TypeError('unknown kind of message');
  }

  abortAll(): void {
    for (const controller of this.#running.values()) controller.abort(new TaskEnded("The task's caller is gone."));
  }

  async #run({ call, module, task, input }: Extract<Request, { type: 'call' }>): Promise<void> {
    const controller = new AbortController();
    const channels = new Map<string, MeshChannel>();
    this.#running.set(call, controller);
    try {
      let value: unknown;
      try {
        value = await (await findTask(module, task))(input, this.#context(call, controller.signal, channels));
      } finally {
        this.#running.delete(call);
        if (channels.size > 0) await closeAll(channels, new TaskEnded('The task has ended, and its channel with it.'));
      }
      this.#reply({ type: 'result', call, value });
    } catch (error) {
      this.#reply({ type: 'failure', call, failure: failureFromError(error, this.#self) });
    }
  }

  #context(call: number, signal: AbortSignal, channels: Map<string, MeshChannel>): TaskContext {
    setMaxListeners(0, signal);
    signal.addEventListener('abort', () => void closeAll(channels, signal.reason));
    return {
      self: this.#self,
      signal,
      progress: (report) => this.#reply({ type: 'progress', call, report }),
      channel: (name) => {
        const channel = channels.get(name) ?? new MeshChannel(this.#mesh, name);
        channels.set(name, channel);
        if (signal.aborted) void channel.close(signal.reason);
        return channel;
      },
      peers: (module) =>
        taskCaller(async (executorId, task, input, options) =>
          this.#mesh.peer(executorId).call(module, task, input, { ...options, signal: options?.signal ?? signal }),
        ),
    };
  }
}

function closeAll(channels: Map<string, MeshChannel>, reason: unknown): Promise<unknown> {
  return Promise.all([...channels.values()].map((channel) => channel.close(reason)));
}
