// Prints the path of a tool, after fetching it if need be: npx tsx hack/tool.ts helm
import { exitWith } from '../test/harness/cluster/script.ts';
import { fetchTool, isTool } from '../test/harness/programs/tools.ts';

await exitWith(async () => {
  const [name = ''] = process.argv.slice(2);
  if (!isTool(name)) throw new Error(`"${name}" is not one of the tools in test/harness/programs/tools.ts`);
  console.log(await fetchTool(name));
  return 0;
});
