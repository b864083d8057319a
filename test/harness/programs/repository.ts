import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Argv } from './run.ts';

/** Tests run a compiled copy of this file, so the root is not found by counting folders. */
export function inRepository(...segments: string[]): string {
  return join(fileURLToPath(new URL('.', import.meta.resolve('#package'))), ...segments);
}

/** The command that runs a TypeScript file from any folder, a pod's read-only root included. */
export function typescriptCommand(file: string): Argv {
  return ['env', 'TSX_DISABLE_CACHE=1', process.execPath, '--import', import.meta.resolve('tsx'), file];
}
