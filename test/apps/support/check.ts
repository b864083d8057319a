import { netPortico } from '../../harness/command.ts';
import { JUPYTER_TOKEN } from './mount.ts';
import { JUPYTERLAB, type Sample } from './samples.ts';

/** Runs `net-portico check` on a sample, and returns its report. */
export async function check(sample: Sample, mountUrl: string, env = {}) {
  const token = sample === JUPYTERLAB ? ['-H', `Authorization: token ${JUPYTER_TOKEN}`] : [];
  const { json, stderr } = await netPortico(['check', mountUrl + (sample.page ?? ''), '-o', 'json', ...token], { env });
  if (!json) throw new Error(stderr);
  return json;
}
