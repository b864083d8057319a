// The manual's reference of the settings. `npm run settings-docs` writes it, and a test compares it.
import { Document, Scalar } from 'yaml';
import { DEFAULT_INSTALLATION, SETTINGS_NAME } from '../src/api/names.ts';
import { SETTINGS_LIMITS } from '../src/config/refusal.ts';
import { SHARED_HOST_FIELDS } from '../src/features/mounts/shared-hosts.ts';
import { NEAR_MISSES } from '../src/settings/protections.ts';
import { assignment, exampleSettings, REFERENCE, settingsConfigMap, wrap } from '../src/settings/reference.ts';

const ORIGIN = 'Generated from src/settings by `npm run settings-docs`.';

const LIMIT_NAMES: Record<keyof typeof SETTINGS_LIMITS, string> = {
  keys: 'Keys in the ConfigMap',
  valueBytes: 'Bytes in one value',
  yamlDepth: 'Levels of nesting in a YAML value',
  yamlAliasedValues: 'Scalars, lists and maps that aliases add to a YAML value',
  sharedHosts: 'Shared hosts',
  listItems: 'Domains, cipher suites, addresses or label values in one list',
  selectorRequirements: 'Requirements in a selector',
  templateCharacters: 'Characters in a path template',
  pathSegments: 'Segments in a path template',
};

/** The file docs/examples/config-portico.yaml, which the chart reads too. */
export function renderConfigMap(): string {
  const _example = Object.assign(new Scalar(exampleSettings()), { type: Scalar.BLOCK_LITERAL });
  const document = new Document(settingsConfigMap(DEFAULT_INSTALLATION.systemNamespace, { _example }));
  return `# ${ORIGIN}\n${document.toString()}`;
}

function table(head: readonly string[], rows: readonly (readonly string[])[]): string {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function paragraph(text: string): string {
  return wrap(text, 120).join('\n');
}

function codeBlock(language: string, lines: readonly string[]): string {
  return [`\`\`\`${language}`, ...lines, '```'].join('\n');
}

const PROTECTING = Object.keys(NEAR_MISSES)
  .map((key) => `\`${key}\``)
  .join(', ');

const INTRODUCTION = [
  paragraph(`Settings live in the ConfigMap \`${SETTINGS_NAME}\` in \`${DEFAULT_INSTALLATION.systemNamespace}\`, and apply
    without a restart. With Helm, [change them in the values](install.md#changing-a-setting). Kourier's keys keep their
    names.`),
  paragraph(`One bad value refuses the whole ConfigMap, and the last good settings stay in force. An unknown key draws a
    warning, as do Kourier's \`enable-cryptomb: "true"\` and a setting that the others leave without effect. Keys that
    start with \`_\` are ignored.`),
  paragraph(`A setting that protects is never ignored: a near miss of its key, such as \`enforcedPolicies\`, is refused, and
    so is the setting itself if it is indented into \`_example\` or the log template. These are ${PROTECTING}. Of them, \`shared-hosts\` counts
    only with a private host.`),
];

const FORMS = [
  '## Writing values',
  paragraph(`An empty value means the default. Surrounding spaces and quotes, CRLF and a byte order mark make no
    difference, nor does letter case in hosts, names, booleans and choices. A boolean may also be \`yes\`/\`no\`,
    \`on\`/\`off\`, \`y\`/\`n\`, \`t\`/\`f\` or \`1\`/\`0\`.`),
  '### Fields of a shared host',
  table(
    ['Field', 'Meaning'],
    [...SHARED_HOST_FIELDS].map(([field, meaning]) => [`\`${field}\``, meaning]),
  ),
  '### Path templates',
  paragraph(`A path template is literal text around at least one value. The text may hold letters, digits, \`-\`, \`.\`,
    \`_\`, \`~\` and \`/\`, and no segment may be empty or start with a dot. Of Go's template language, only the forms
    below and the trim markers \`{{-\` and \`-}}\` are supported.`),
  table(
    ['Form', 'Value'],
    [
      ['`{{.Name}}`', "The Service's name, with the tag if there is one: `canary-search`"],
      ['`{{.Namespace}}`', "Its namespace. Without it, the selected namespaces can claim each other's paths"],
      ['`{{.Tag}}`', 'The traffic tag'],
      ['`{{index .Labels "key"}}`, `{{.Labels.key}}`', 'A label'],
      ['`{{index .Annotations "key"}}`, `{{.Annotations.key}}`', 'An annotation'],
    ],
  ),
  '### Label selectors',
  paragraph(
    'Write a selector as for `kubectl -l`, or as in a manifest. These two are the same; `{}` matches everything.',
  ),
  codeBlock('yaml', [
    ...assignment('wildcard-namespace-selector', 'team=web,!legacy'),
    '---',
    ...assignment(
      'wildcard-namespace-selector',
      'matchLabels: {team: web}\nmatchExpressions: [{key: legacy, operator: DoesNotExist}]',
    ),
  ]),
];

/** The page docs/settings.md. */
export function renderPage(): string {
  const limits: Record<string, number> = SETTINGS_LIMITS;
  const blocks = [
    `<!-- ${ORIGIN} -->`,
    '# Settings',
    ...INTRODUCTION,
    ...REFERENCE.flatMap(({ title, settings }) => [
      `## ${title}`,
      ...settings.flatMap(({ key, about, accepts, example, default: initial }) => [
        `### \`${key}\``,
        paragraph(about),
        `Takes ${accepts}. Default: ${initial ? `\`${initial}\`` : 'empty'}.`,
        ...(example ? [codeBlock('yaml', assignment(key, example))] : []),
      ]),
    ]),
    ...FORMS,
    '## Limits',
    table(
      ['What', 'At most'],
      Object.entries(LIMIT_NAMES).map(([limit, name]) => [name, String(limits[limit])]),
    ),
  ];
  return `${blocks.join('\n\n')}\n`;
}
