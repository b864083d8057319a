// The compiler emits only JavaScript. This copies the Lua files of src/ to the same places in the folder that is named.
import { cpSync } from 'node:fs';

cpSync('src', process.argv[2], { recursive: true, filter: (path) => path.endsWith('.lua') || !path.includes('.') });
