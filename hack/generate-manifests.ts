import { writeFile } from 'node:fs/promises';
import { inRepository } from '../test/harness/programs/repository.ts';
import { derivedManifests } from './derived-manifests.ts';

for (const [file, text] of Object.entries(derivedManifests())) await writeFile(inRepository(file), text);
