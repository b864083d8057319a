import config from '../../ava.config.mjs';

export default { ...config, files: ['test/{unit,gateway}/**/*.slow.test.ts'] };
