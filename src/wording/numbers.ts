/** Formats counts and sizes for messages, logs and the report. */

/** Rounded to a whole number. */
export function withCommas(value: number): string {
  // toLocaleString would load locale data, which takes longer than an epoch of a small model.
  return String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ',');
}

export function counted(count: number, noun: string): string {
  return `${withCommas(count)} ${noun}${count === 1 ? '' : 's'}`;
}

export function byteSize(bytes: number): string {
  return bytes < 2 ** 30 ? `${withCommas(Math.ceil(bytes / 2 ** 20))} MiB` : `${(bytes / 2 ** 30).toFixed(1)} GiB`;
}
