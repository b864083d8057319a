import { readFileSync } from 'node:fs';
import test from 'ava';
import { parseKIngress } from '../../../src/api/kingress.ts';
import { encodeSpec } from '../../../src/api/probe-hash.ts';
import { inRepository } from '../../harness/programs/repository.ts';

const vectors = JSON.parse(readFileSync(inRepository('test/fixtures/probe-hash-vectors.json'), 'utf8'));

for (const { name, ingress, hashedSpec, hash } of vectors) {
  test(`the probe hash is Knative's own: ${name}`, (t) => {
    const parsed = parseKIngress(ingress);
    t.is(encodeSpec(parsed.spec), hashedSpec);
    t.is(parsed.hash, hash);
  });
}
