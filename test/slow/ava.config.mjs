import manifest from '../../package.json' with { type: 'json' };

export default { ...manifest.ava, files: ['test/slow/*.test.ts'] };
