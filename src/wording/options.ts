/**
 * Whether a message advises an option, which it writes in backticks, alone or with a value: `sep`, or `dateOrder: 'dmy'`.
 * The mark is in the text because a message may be built on an executor, wrapped, or stored before anyone reads it.
 */
export function advisesOption(message: string, option: string): boolean {
  return message.includes(`\`${option}\``) || message.includes(`\`${option}:`);
}
