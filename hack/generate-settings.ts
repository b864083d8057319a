import { writeFile } from 'node:fs/promises';
import { renderConfigMap, renderPage } from './settings-docs.ts';

await writeFile(new URL('../docs/examples/config-portico.yaml', import.meta.url), renderConfigMap());
await writeFile(new URL('../docs/settings.md', import.meta.url), renderPage());
