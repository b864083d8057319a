export default {
  extensions: { ts: 'module' },
  nodeArguments: ['--import=tsx'],
  require: ['./test/harness/cluster/exit-when-done.ts'],
  workerThreads: false,
  timeout: '10m',
  files: [process.env.PORTICO_TEST_FILE],
};
