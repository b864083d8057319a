// Checks that the imports of src/ follow the order of its stages, and that those of the tests exist.
import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** The folders of src/. Each may run only the code of those before it. docs/architecture.md says what they do. */
const STAGES = [
  'generated',
  'api',
  'config',
  'kube',
  'pki',
  'model',
  'envoy',
  'features',
  'settings',
  'inputs',
  'sources',
  'table',
  'translator',
  'xds',
  'status',
  'recovery',
  'reconciler',
  'diagnostics',
  'controller',
  'cli',
];

/**
 * The first three may name later types because the settings and a policy are sums of what the features describe.
 * `recovery` is a way back, and reads the outcome of a finished pass.
 */
const MAY_NAME_LATER_TYPES = ['model', 'envoy', 'features', 'recovery'];

/** These are TypeScript's codes for a module, an export or a name that does not exist. */
const UNRESOLVED = /error TS(2304|2305|2306|2307|2459|2552|2614|2724):/;

function faultOf(file: string, imported: string, isType: boolean): string | undefined {
  const [stage = '', folder] = file.split('/');
  const [otherStage = '', otherFolder = ''] = imported.split('/');
  if (!STAGES.includes(stage)) return `${stage} is not among the stages`;
  const isLater = STAGES.indexOf(otherStage) > STAGES.indexOf(stage);
  if (isLater && !(isType && MAY_NAME_LATER_TYPES.includes(stage))) return `${otherStage} is a later stage`;
  const isAnotherSource = otherStage === 'sources' && !otherFolder.endsWith('.ts') && otherFolder !== folder;
  return stage === 'sources' && isAnotherSource ? 'no source may know another' : undefined;
}

function stageFaults(): string[] {
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' });
  return files
    .filter((file) => file.endsWith('.ts') && !file.startsWith('generated'))
    .flatMap((file) => {
      const imports = readFileSync(join('src', file), 'utf8').matchAll(
        /\bimport( type)?(?:[^;']* from |\()'(\.[^']+)'/g,
      );
      return [...imports].flatMap(([, type, path = '']) => {
        const fault = faultOf(file, join(dirname(file), path), type !== undefined);
        return fault ? `src/${file} imports ${path}, but ${fault}` : [];
      });
    });
}

/** Tests have no annotations, so of all that the compiler says about them, only what it cannot find counts. */
function unresolvedInTests(): string[] {
  const options = { encoding: 'utf8', maxBuffer: 2 ** 28 } as const;
  const { stdout, error } = spawnSync('node_modules/.bin/tsc', ['-p', 'test/tsconfig.imports.json'], options);
  if (error) throw error;
  return stdout.split('\n').filter((line) => UNRESOLVED.test(line) || line.startsWith('error'));
}

const faults = [...stageFaults(), ...unresolvedInTests()];
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
