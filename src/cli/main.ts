#!/usr/bin/env node
/**
 * The `shardfit` command: it turns flags and job files into calls of the library, and results into text. The library
 * is imported only once a command runs, so that help is quick.
 */
import { CommanderError } from 'commander';
import { describeFailure, EXIT } from './failure.ts';
import { createProgram } from './program.ts';

// A reader such as `head` may leave early.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

const program = createProgram();
try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) {
    process.exitCode = error.exitCode === 0 ? 0 : EXIT.mistake;
  } else {
    const { line, code } = describeFailure(error);
    console.error(program.opts().debug ? error : `shardfit: ${line}`);
    process.exitCode = code;
  }
}
