// The frameworks and clients that the sample applications need, installed from the lock files in test/apps/samples.
import { copyFile, mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { cached, digestOf } from './cache.ts';
import { requireInstalled } from './installed.ts';
import { inRepository } from './repository.ts';
import { run } from './run.ts';
import { fetchTool } from './tools.ts';

export const SAMPLES = inRepository('test/apps/samples');

/** Returns the interpreter of a virtual environment. The environment has been moved, so run its programs with `-m`. */
export async function fetchPythonPackages(lockFile = join(SAMPLES, 'requirements.txt')): Promise<string> {
  requireInstalled('python3');
  // `python3` may be a version manager's shim, and compiled wheels fit only one version of Python.
  const identify = 'import sys; print(sys.executable); print(sys.version_info.minor)';
  const [python = '', minor] = (await run(['python3', '-c', identify])).split('\n');
  if (Number(minor) < 11) throw new Error(`${python} is Python 3.${minor}. Put Python 3.11 or later on the PATH.`);

  const digest = digestOf([python, minor, await readFile(lockFile, 'utf8')]);
  const environment = await cached(`python-packages-${digest}`, async (folder) => {
    console.error('Fetching the Python frameworks from PyPI, once');
    const interpreter = join(folder, 'bin/python');
    const flags = ['--quiet', '--no-deps', '--only-binary=:all:', '--no-compile', '--disable-pip-version-check'];
    await run([python, '-m', 'venv', '--without-pip', folder]);
    await run([python, '-m', 'pip', '--python', interpreter, 'install', ...flags, '--requirement', lockFile]);
  });
  return join(environment, 'bin/python');
}

/** Returns a folder that holds `node_modules`. */
export async function fetchNodePackages(): Promise<string> {
  const digest = digestOf(await readFile(join(SAMPLES, 'package-lock.json'), 'utf8'));
  return cached(`node-packages-${digest}`, async (folder) => {
    console.error('Fetching the JavaScript frameworks and clients from npm, once');
    await mkdir(folder);
    for (const name of ['package.json', 'package-lock.json']) await copyFile(join(SAMPLES, name), join(folder, name));
    await run(['npm', 'ci', '--prefix', folder, '--ignore-scripts', '--no-audit', '--no-fund'], { cwd: folder });
  });
}

/** Returns a folder of JAR files. */
export async function fetchJavaPackages(): Promise<string> {
  const project = join(SAMPLES, 'pom.xml');
  return cached(`java-packages-${digestOf(await readFile(project, 'utf8'))}`, async (folder) => {
    requireInstalled('mvn');
    console.error('Fetching Spring Boot from Maven Central, once');
    const goal = ['dependency:copy-dependencies', `-DoutputDirectory=${folder}`];
    await mkdir(folder);
    // Maven leaves files beside the project that it reads.
    await copyFile(project, join(folder, 'pom.xml'));
    await run(['mvn', '--batch-mode', '--quiet', ...goal], { cwd: folder });
  });
}

/** Fetches all that the samples need. Nuxt and Helmet need a later Node than the tests do. */
export async function fetchSamplePackages() {
  return {
    python: await fetchPythonPackages(),
    node: await fetchTool('node'),
    nodePackages: await fetchNodePackages(),
    jars: await fetchJavaPackages(),
  };
}
