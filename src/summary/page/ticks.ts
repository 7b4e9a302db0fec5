/** The numbers along an axis. The browser runs this file too, inlined, so it may import nothing. */

const SUFFIXES = ['', 'K', 'M', 'B'];

/** Up to six round numbers between `low` and `high`. */
export function ticksBetween(low: number, high: number): number[] {
  const magnitude = 10 ** Math.floor(Math.log10((high - low) / 6));
  const step = magnitude * ([1, 2, 5].find((factor) => (high - low) / (magnitude * factor) <= 6) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(15)));
}

/** Short labels in one notation, with all the digits that tell the ticks apart. */
export function tickLabels(ticks: readonly number[]): string[] {
  const largest = Math.max(...ticks.map(Math.abs));
  const thousands = Math.max(0, Math.floor(Math.log10(largest) / 3));
  const rounded = (value: number): number => Number(value.toPrecision(12));
  return ticks.map((tick) => {
    if (Math.abs(tick) <= largest * 1e-12) return '0';
    if (largest < 1e-3 || thousands >= SUFFIXES.length) return rounded(tick).toExponential().replace('+', '');
    if (largest < 1e4) return String(rounded(tick));
    return rounded(tick / 1000 ** thousands) + SUFFIXES[thousands];
  });
}
