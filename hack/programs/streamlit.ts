import { cached } from './cache.ts';
import { type Argv, run } from './command.ts';
import { requireInstalled } from './installed.ts';

const VERSION = '1.69.0';

/** Returns the command line of `streamlit`, which needs nothing from the user's environment. */
export async function fetchStreamlit(): Promise<Argv> {
  requireInstalled('python3');
  // `python3` may be a version manager's shim, and compiled wheels fit only one version of Python.
  const identify = 'import sys; print(sys.executable); print(sys.implementation.cache_tag)';
  const [python = '', tag] = (await run(['python3', '-c', identify])).split('\n');
  const packages = await cached(`streamlit-${VERSION}-${tag}`, async (folder) => {
    console.error(`Fetching Streamlit ${VERSION} from PyPI, once`);
    const flags = ['--quiet', '--only-binary=:all:', '--no-compile', '--disable-pip-version-check'];
    await run([python, '-m', 'pip', 'install', ...flags, '--target', folder, `streamlit==${VERSION}`]);
  });
  // Outside a folder named site-packages, Streamlit would take itself for a checkout and serve no front end.
  return ['env', `PYTHONPATH=${packages}`, 'STREAMLIT_GLOBAL_DEVELOPMENT_MODE=false', python, '-m', 'streamlit'];
}
