import { createRequire } from 'node:module';

/** The version in package.json, which names itself `#package` because the tests compile this file to another depth. */
export const RELEASE: string = createRequire(import.meta.url)('#package').version;
