// Import this before anything of src/. The gateway then counts how often it parses the requirements of a policy.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';

const { readFileSync } = fs;

fs.readFileSync = (file, ...options) => {
  const text = readFileSync(file, ...options);
  if (!String(file).endsWith('requirements.lua')) return text;
  return text.replace(/^function parse\(handle, text\)$/m, '$& handle:stats():counter("parses"):inc()');
};
syncBuiltinESMExports();

export async function parsesOf(gateway) {
  const counters = (await gateway.admin('/stats?filter=parses$')).matchAll(/: (\d+)$/gm);
  return [...counters].reduce((sum, [, count]) => sum + Number(count), 0);
}
