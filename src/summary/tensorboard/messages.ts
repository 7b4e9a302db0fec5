/** The subset of TensorBoard's protocol buffers that shardfit uses, with TensorBoard's field numbers. */
import protobuf from 'protobufjs';

// proto2 writes a field even when it is zero, which the members of TensorBoard's `oneof`s require.
const { root } = protobuf.parse(`
  syntax = "proto2";
  message Event {
    optional double wallTime = 1;
    optional int64 step = 2;
    optional string fileVersion = 3;
    optional Summary summary = 5;
    optional SessionLog sessionLog = 7;
  }
  message SessionLog { optional int32 status = 1; }
  message Summary { repeated Value values = 1; }
  message Value {
    optional string tag = 1;
    optional float simpleValue = 2;
    optional Tensor tensor = 8;
    optional Metadata metadata = 9;
  }
  message Tensor { optional int32 dtype = 1; repeated float floats = 5; }
  message Metadata { optional Plugin plugin = 1; }
  message Plugin { optional string name = 1; optional Hparams content = 2; }
  message Hparams { optional SessionStart sessionStart = 3; }
  message SessionStart { repeated Hparam hparams = 1; optional double startTime = 5; }
  message Hparam { optional string name = 1; optional Setting value = 2; }
  message Setting { optional double number = 2; optional string string = 3; optional bool boolean = 4; }
`);
const EventType = root.lookupType('Event');

export const SESSION_START = 1;
const FLOAT32 = 1;

export interface TensorBoardEvent {
  readonly wallTime: number;
  readonly step?: number;
  readonly fileVersion?: string;
  readonly summary?: { readonly values: { tag: string; simpleValue?: number; tensor?: object; metadata?: object }[] };
  readonly sessionLog?: { readonly status: number };
}

export function encodeEvent(event: TensorBoardEvent): Uint8Array {
  return EventType.encode(event).finish();
}

export function decodeEvent(bytes: Uint8Array): TensorBoardEvent {
  return EventType.toObject(EventType.decode(bytes), { longs: Number }) as TensorBoardEvent;
}

/** What the hparams plugin reads as the start of a session. */
export function hyperparametersEvent(
  hyperparameters: Readonly<Record<string, string | number | boolean>>,
  wallTime: number,
): TensorBoardEvent {
  const hparams = Object.entries(hyperparameters).map(([name, value]) => ({ name, value: { [typeof value]: value } }));
  const metadata = { plugin: { name: 'hparams', content: { sessionStart: { hparams, startTime: wallTime } } } };
  // The plugin reads the metadata alone, but TensorBoard's loaders skip a value without a tensor.
  const tensor = { dtype: FLOAT32, floats: [0] };
  return { wallTime, summary: { values: [{ tag: '_hparams_/session_start_info', metadata, tensor }] } };
}
