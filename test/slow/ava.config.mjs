import config from '../../ava.config.mjs';

export default { ...config, files: ['test/slow/*.test.ts'] };
