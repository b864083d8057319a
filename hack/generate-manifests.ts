import { writeFile } from 'node:fs/promises';
import { derivedManifests } from './derived-manifests.ts';
import { inRepository } from './programs/repository.ts';

for (const [file, text] of Object.entries(derivedManifests())) await writeFile(inRepository(file), text);
