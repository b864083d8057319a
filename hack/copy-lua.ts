// The compiler emits only JavaScript. This copies the Lua files of src/ to the same places in the folder that is named.
import { cpSync } from 'node:fs';

const [folder = 'dist'] = process.argv.slice(2);
cpSync('src', folder, { recursive: true, filter: (path) => path.endsWith('.lua') || !path.includes('.') });
