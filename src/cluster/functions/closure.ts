import { type Runtime, Session } from 'node:inspector';

const SLOT = 'shardfit.closure';

/** Deno runs the notebooks. */
export const isDeno = 'deno' in process.versions;

/** The current values of the named variables in the scopes around a function. Globals are left out. */
export function readClosure(fn: object, names: readonly string[]): Map<string, unknown> {
  const values = new Map<string, unknown>();
  if (names.length === 0) return values;
  // Only the inspector can read a closure. An in-process inspector session opens no port, and answers synchronously.
  const session = new Session();
  const post = <Result>(method: string, params: object): Result => {
    let answer: [Error | null, unknown] = [null, undefined];
    const send = (): void =>
      session.post(method, params, (...given) => {
        answer = [given[0], given[1]];
      });
    if (isDeno) withTicksAtOnce(send);
    else send();
    if (answer[0]) throw answer[0];
    return answer[1] as Result;
  };
  const propertiesOf = (object: Runtime.RemoteObject | undefined): Runtime.GetPropertiesReturnType =>
    object?.objectId
      ? post('Runtime.getProperties', { objectId: object.objectId, ownProperties: true })
      : { result: [] };
  const evaluate = (member: string): Runtime.RemoteObject =>
    post<Runtime.EvaluateReturnType>('Runtime.evaluate', { expression: `globalThis[Symbol.for('${SLOT}')].${member}` })
      .result;

  Reflect.set(globalThis, Symbol.for(SLOT), { fn, values });
  session.connect();
  try {
    const target = evaluate('values').objectId;
    const scopes = propertiesOf(evaluate('fn')).internalProperties?.find(({ name }) => name === '[[Scopes]]');
    for (const scope of propertiesOf(scopes?.value).result) {
      if (scope.value?.description === 'Global' || values.size === names.length) break;
      for (const { name, value: found } of propertiesOf(scope.value).result) {
        if (found === undefined || !names.includes(name) || values.has(name)) continue;
        const { objectId, unserializableValue, value } = found;
        post('Runtime.callFunctionOn', {
          objectId: target,
          functionDeclaration: 'function (name, value) { this.set(name, value); }',
          arguments: [
            { value: name },
            objectId ? { objectId } : unserializableValue ? { unserializableValue } : { value },
          ],
        });
      }
    }
    return values;
  } finally {
    session.disconnect();
    Reflect.deleteProperty(globalThis, Symbol.for(SLOT));
  }
}

/** Deno delivers the inspector's answer through `process.nextTick`, so those callbacks are run synchronously here. */
function withTicksAtOnce(act: () => void): void {
  const { nextTick } = process;
  const ticks: (() => void)[] = [];
  process.nextTick = (tick, ...args) => ticks.push(() => tick(...args));
  try {
    act();
  } finally {
    process.nextTick = nextTick;
  }
  for (const tick of ticks) tick();
}
