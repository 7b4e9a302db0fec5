/** The script that launchers start. The tasks that it can run are listed in modules.ts. */
import { parseArgs } from 'node:util';
import { runExecutor } from './executor.ts';
import { exit } from './exit.ts';

const text = { type: 'string' } as const;

try {
  const { values } = parseArgs({
    options: {
      driver: text,
      advertise: text,
      threads: text,
      memory: text,
      wait: text,
      'token-file': text,
      ca: text,
      'until-stdin-ends': { type: 'boolean' },
    },
  });
  if (values['until-stdin-ends']) process.stdin.resume().once('end', () => exit(1));
  await runExecutor({
    ...values,
    driver: values.driver ?? '',
    tokenFile: values['token-file'],
    threads: values.threads ? Number(values.threads) : undefined,
    wait: values.wait ? Number(values.wait) : undefined,
  });
} catch (error) {
  console.error(`shardfit executor: ${(error as Error).message}`);
  process.exit(1);
}
