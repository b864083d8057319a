import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { parseServicePolicy } from '../../../src/settings/policy.ts';
import { parseSettings } from '../../../src/settings/settings.ts';
import { servicePolicy } from '../../harness/objects.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const manual = readFileSync(inRepository('docs/identity-providers.md'), 'utf8');
const blocks = [...manual.matchAll(/```yaml\n(.*?)```/gs)].map(([, text]) => parse(text));

test("each provider's recipe in the manual is valid, and says who is admitted", (t) => {
  for (const data of blocks.filter((block) => block['identity-providers'])) {
    const { settings, errors, warnings } = parseSettings(data);
    t.deepEqual([errors, warnings], [[], []]);
    t.not(settings['identity-providers'][0].allow.length, 0);
  }
});

test('the policy for GitHub Actions is valid', (t) => {
  const { spec } = blocks.find((block) => block.spec);
  t.like(parseServicePolicy(servicePolicy('shop/deploy', spec)), { spec: { authentication: { provider: 'github' } } });
});
