import { execFileSync } from 'node:child_process';

// The tests run what `tsc -p test` has put into build/, which lacks the Lua.
execFileSync(process.execPath, ['--import=tsx', 'hack/copy-lua.ts', 'build/src']);

export default {
  typescript: { rewritePaths: { 'test/': 'build/test/' }, compile: false },
  workerThreads: false,
  timeout: '3m',
  concurrency: 3,
  files: ['test/{unit,gateway}/**/*.test.ts', '!**/*.slow.test.ts'],
};
