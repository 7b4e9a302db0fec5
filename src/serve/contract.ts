export interface Prediction {
  /** A number for one output unit, else a flat list. A model with several outputs gives an object by output name. */
  readonly prediction: number | number[] | Record<string, number | number[]>;
  /** With an encoded class label: the likeliest class, or the class that the model's threshold selects. */
  readonly predictedLabel?: string | number | boolean | bigint | null;
}

export interface Predictor {
  /** Rejects with an error named `RecordError` when the model cannot take a record. */
  predict(records: readonly object[]): Promise<Prediction[]>;
  predict(record: object): Promise<Prediction>;
  /** The values of `predictedLabel`, in the order of the model's outputs. Empty without an encoded class label. */
  readonly classes: readonly (string | number | boolean | bigint | null)[];
  /** The JSON Schema of one record. */
  readonly inputSchema: Record<string, unknown>;
  /** Frees the model, once the calls under way have ended. */
  close(): Promise<void>;
}
