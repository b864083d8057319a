// Import this before anything of src/. Each script then raises an error for a request whose `X-Fail` header is, say,
// "cors onResponse". The fault goes into the text of the file, so all that surrounds a script is the product's own.
import fs from 'node:fs';
import { syncBuiltinESMExports } from 'node:module';
import { basename } from 'node:path';

const { readFileSync } = fs;

fs.readFileSync = (file, ...options) => {
  const text = readFileSync(file, ...options);
  if (!String(file).endsWith('.lua')) return text;
  return text.replace(/^(?:local )?function (onRequest|onResponse)\(handle\)$/gm, (head, phase) => {
    const request = phase === 'onRequest' ? 'handle:headers()' : 'handle:requestHeaders()';
    return `${head} assert(${request}:get("x-fail") ~= "${basename(String(file), '.lua')} ${phase}", "on purpose")`;
  });
};
syncBuiltinESMExports();
