import { readDurationMs } from '../duration.ts';
import { readBoolean } from '../scalars.ts';
import { fieldsOf, readText, type YamlValue } from '../yaml-value.ts';
import { readTexts } from './lists.ts';

export interface Cors {
  readonly allowOrigins: readonly string[];
  readonly allowMethods: readonly string[];
  readonly allowHeaders: readonly string[];
  readonly exposeHeaders: readonly string[];
  readonly allowCredentials: boolean;
  readonly maxAgeMs: number | undefined;
}

const FIELDS = ['allowOrigins', 'allowMethods', 'allowHeaders', 'exposeHeaders', 'allowCredentials', 'maxAge'] as const;

export function readCors(value: YamlValue): Cors {
  const fields = fieldsOf(value, FIELDS);
  const allowCredentials = fields.get('allowCredentials');
  const maxAge = fields.get('maxAge');
  return {
    allowOrigins: readTexts(fields.get('allowOrigins'), String),
    allowMethods: readTexts(fields.get('allowMethods'), String),
    allowHeaders: readTexts(fields.get('allowHeaders'), String),
    exposeHeaders: readTexts(fields.get('exposeHeaders'), String),
    allowCredentials: allowCredentials ? readText(allowCredentials, readBoolean) : false,
    maxAgeMs: maxAge && readText(maxAge, readDurationMs),
  };
}
