// A real Prometheus that scrapes the pods of a test cluster, and labels them as the chart's PodMonitors do.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { startDaemon, tailOf } from './cluster/daemon.ts';
import { controllers, gateways } from './pods.ts';
import { fetchTool } from './programs/tools.ts';
import { waitFor } from './wait.ts';

/** A cluster test has a network of its own, so this port is free. */
const ADDRESS = '127.0.0.1:19090';

function job(pod) {
  const { namespace, annotations } = pod.object.metadata;
  return {
    job_name: pod.name,
    honor_labels: true,
    metrics_path: annotations['prometheus.io/path'] ?? '/metrics',
    static_configs: [
      { targets: [`${pod.address}:${annotations['prometheus.io/port']}`], labels: { namespace, pod: pod.name } },
    ],
  };
}

/** `others` are the `host:port` of more targets. */
export async function startPrometheus(cluster, ruleFile, others = []) {
  const folder = await mkdtemp(join(tmpdir(), 'portico-prometheus-'));
  const [config, log] = [join(folder, 'config.yaml'), join(folder, 'log')];
  const global = { scrape_interval: '1s', evaluation_interval: '1s' };
  const jobs = [
    ...[...controllers(cluster), ...gateways(cluster)].map(job),
    { job_name: 'others', static_configs: [{ targets: others }] },
  ];
  await writeFile(config, stringify({ global, rule_files: [ruleFile], scrape_configs: jobs }));
  const flags = [`--config.file=${config}`, `--storage.tsdb.path=${folder}/data`, `--web.listen-address=${ADDRESS}`];
  const daemon = startDaemon([await fetchTool('prometheus'), ...flags], log);

  const ask = async (route) => {
    const { status, data, error } = await (await fetch(`http://${ADDRESS}/api/v1/${route}`)).json();
    if (status !== 'success') throw new Error(`${decodeURIComponent(route)}: ${error}`);
    return data;
  };
  await waitFor('Prometheus', () => ask('rules')).catch(() => {
    throw new Error(`Prometheus did not start:\n${tailOf(log)}`);
  });
  return {
    ask,
    /** The samples, each with its labels and its `value`. */
    async query(query) {
      const { result } = await ask(`query?${new URLSearchParams({ query })}`);
      return result.map(({ metric, value }) => ({ ...metric, value: Number(value[1]) }));
    },
    async stop() {
      await daemon.kill();
      await rm(folder, { recursive: true });
    },
  };
}
