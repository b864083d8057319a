import { fetchPrograms } from '../programs/programs.ts';
import { isIsolated, rerunIsolated } from './isolation.ts';

/** Exits with the code that `main` returns, or with the message of its error and no stack trace. */
export async function exitWith(main: () => Promise<number>): Promise<never> {
  const code = await main().catch((error) => {
    console.error(error instanceof Error ? error.message : error);
    return 1;
  });
  process.exit(code);
}

/** Fetches the programs, then runs the calling script again in isolation, where `main` may start a cluster. */
export function runScript(needs: { goBuild: boolean }, main: () => Promise<number>): Promise<never> {
  return exitWith(isIsolated() ? main : async () => rerunIsolated(await fetchPrograms(needs)));
}
