import { SETTINGS_NAME } from '../api/names.ts';
import { SECTIONS } from './settings.ts';

export const REFERENCE = Object.entries(SECTIONS).map(([title, section]) => ({
  title,
  settings: Object.entries(section).map(([key, { reference }]) => ({ key, ...reference })),
}));

export function wrap(text: string, width: number): string[] {
  const lines = text.replace(/\s+/g, ' ').match(new RegExp(`\\S.{0,${width - 1}}(?= |$)|\\S+`, 'g'));
  return lines ?? [];
}

/** The value is always written as a YAML string, because a ConfigMap takes nothing else. */
export function assignment(key: string, value: string): string[] {
  if (!value.includes('\n')) return [`${key}: ${JSON.stringify(value)}`];
  const lines = value.trimEnd().split('\n');
  return [`${key}: |`, ...lines.map((line) => `  ${line}`)];
}

function comment(text: string): string[] {
  return wrap(text.replaceAll('`', ''), 76).map((line) => `# ${line}`);
}

/** The text of the key `_example`, which every ConfigMap of Knative has. */
export function exampleSettings(): string {
  const lines = [
    ...comment(`Nothing in this block takes effect: it shows every setting at its default. To change one, copy it out of
      _example and into data. No restart is needed.`),
    ...REFERENCE.flatMap(({ title, settings }) => [
      '',
      `# ---- ${title} ----`,
      ...settings.flatMap(({ key, about, accepts, example, default: initial }) => [
        '',
        ...comment(about),
        ...comment(`Takes ${accepts}.${example ? ' For example:' : ''}`),
        ...(example ? assignment(key, example).map((line) => `#   ${line}`) : []),
        ...assignment(key, initial),
      ]),
    ]),
  ];
  return `${lines.join('\n')}\n`;
}

export function settingsConfigMap(namespace: string, data: object) {
  return {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: {
      name: SETTINGS_NAME,
      namespace,
      labels: {
        'app.kubernetes.io/name': 'knative-serving',
        'app.kubernetes.io/component': 'net-portico',
        'networking.knative.dev/ingress-provider': 'portico',
      },
    },
    data,
  };
}
