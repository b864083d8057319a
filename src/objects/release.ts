import { createRequire } from 'node:module';

/** The version in package.json. */
export const RELEASE: string = createRequire(import.meta.url)('#package').version;
