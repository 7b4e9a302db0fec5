export const RATES = new Map([['EUR', 2]]);

export function rounded(value: number): number {
  return Math.round(value * 10) / 10;
}
