/**
 * A message writes an option that it advises in backticks, alone or with a value: `sep`, or `dateOrder: 'dmy'`. The mark is
 * in the text because a message may be put together on an executor, wrapped, or stored before anyone reads it.
 */
export function optionsNamedIn(message: string): string[] {
  const marked = message.split('`').filter((_, index) => index % 2 === 1);
  return marked.map((text) => text.split(':')[0]);
}
