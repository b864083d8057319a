/** The webhook parses whatever it is sent, so the work that one ConfigMap can cause is bounded. */
export const SETTINGS_LIMITS = {
  keys: 200,
  valueBytes: 65_536,
  yamlDepth: 12,
  yamlAliasedValues: 20_000,
  sharedHosts: 100,
  listItems: 256,
  selectorRequirements: 64,
  templateCharacters: 1024,
  pathSegments: 16,
} as const;
