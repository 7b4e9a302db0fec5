/**
 * The options that a message advises. It marks each in backticks, alone or with a value: `sep`, or `dateOrder: 'dmy'`.
 * The mark is part of the text because a message may be built on an executor, wrapped or stored before it is shown.
 */
export function optionsNamedIn(message: string): string[] {
  const marked = message.split('`').filter((_, index) => index % 2 === 1);
  return marked.map((text) => text.split(':')[0]);
}
