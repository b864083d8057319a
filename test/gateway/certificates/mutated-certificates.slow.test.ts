// Envoy loads every certificate that passes here, however it was damaged. SEED and RUNS choose other and more cases.
import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { rootCertificates } from 'node:tls';
import { promisify } from 'node:util';
import test from 'ava';
import fc from 'fast-check';
import { findEnvoy } from '../../../src/cli/dev/envoy.ts';
import { checkKeyPair, readCertificates } from '../../../src/pki/key-pair.ts';
import { testAuthority } from '../../harness/certificates.ts';

const RUNS = { seed: Number(process.env.SEED ?? 20261231), numRuns: Number(process.env.RUNS ?? 600) };
const envoy = await findEnvoy();
const authority = await testAuthority();
const leaf = await authority.issue(['apps.example.com', '*.example.org']);

/** Copies of a certificate in which one byte is replaced. The signature at its end is left alone, as nothing reads it. */
function mutants(pem) {
  const { raw } = new X509Certificate(pem);
  const values = fc.oneof(fc.integer({ min: 0, max: 255 }), fc.constantFrom(0, 1, 2, 3, 4, 5, 6, 0x30, 0x80, 0xff));
  return fc.sample(fc.tuple(fc.noBias(fc.nat(raw.length - 64)), values), RUNS).map(([at, value]) => {
    const der = Buffer.from(raw).fill(value, at, at + 1);
    const lines = der.toString('base64').replace(/.{64}(?!$)/g, '$&\n');
    return {
      change: `byte ${at}: ${raw[at]} to ${value}`,
      pem: `-----BEGIN CERTIFICATE-----\n${lines}\n-----END CERTIFICATE-----\n`,
    };
  });
}

/** Envoy's complaint about the first of these TLS contexts that it refuses. */
async function refusals(file, cases) {
  const clusters = cases.map(({ context }, index) => ({
    name: `cluster-${index}`,
    transport_socket: {
      name: 'tls',
      typed_config: {
        '@type': 'type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.UpstreamTlsContext',
        common_tls_context: context,
      },
    },
  }));
  await writeFile(file, JSON.stringify({ static_resources: { clusters } }));
  const run = promisify(execFile)(envoy, ['--mode', 'validate', '-l', 'critical', '-c', file]);
  const complaint = await run.then(
    () => '',
    ({ stderr }) => stderr.trim().slice(-200) || 'it crashed',
  );
  if (!complaint) return [];
  if (cases.length === 1) return [`${cases[0].change}: ${complaint}`];
  const half = cases.length >> 1;
  const inFirstHalf = await refusals(file, cases.slice(0, half));
  return inFirstHalf.length > 0 ? inFirstHalf : refusals(file, cases.slice(half));
}

function served(chain) {
  const pair = checkKeyPair(chain, leaf.key);
  if ('problem' in pair) return undefined;
  return {
    tls_certificates: [
      { certificate_chain: { inline_string: pair.chain }, private_key: { inline_string: pair.key.reveal() } },
    ],
  };
}

function trusted(pem) {
  const [certificate] = readCertificates(pem);
  return certificate && { validation_context: { trusted_ca: { inline_string: certificate } } };
}

const ROLES = {
  leaf: [leaf.certificate, served],
  issuer: [authority.certificate, (pem) => served(new X509Certificate(leaf.certificate) + pem)],
  CA: [authority.certificate, trusted],
};

for (const [role, [original, contextOf]] of Object.entries(ROLES)) {
  test.serial(`a damaged ${role} certificate that passes here passes in Envoy`, async (t) => {
    const folder = await mkdtemp(join(tmpdir(), 'portico-test-'));
    t.teardown(() => rm(folder, { recursive: true }));
    const passing = mutants(original)
      .map(({ change, pem }) => ({ change, context: contextOf(pem) }))
      .filter(({ context }) => context);
    t.true(passing.length > RUNS.numRuns / 10);
    t.deepEqual(await refusals(join(folder, 'envoy.json'), passing), []);
  });
}

test('every public root passes here', (t) => {
  t.is(readCertificates(rootCertificates.join('\n')).length, rootCertificates.length);
});
