// The fields that decide whether Envoy loads a certificate, and that node:crypto does not show. They are read with the
// schemas of the X.509 library, which take half the memory of the whole library.
import type { X509Certificate } from 'node:crypto';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Certificate, id_ce_keyUsage, KeyUsage } from '@peculiar/asn1-x509';

const TLS_FEATURE = '1.3.6.1.5.5.7.1.24';
/** The TLS feature `status_request`, as the DER integer 5. */
const STATUS_REQUEST = Buffer.of(0x02, 0x01, 0x05);
const OBJECT_IDENTIFIER = 0x06;

export interface CertificateFields {
  readonly dnsNames: string[];
  readonly namesItsCurve: boolean;
  readonly maySign: boolean;
  readonly mustStaple: boolean;
}

/** Throws if the certificate is malformed. */
export function fieldsOf({ raw, subjectAltName = '' }: X509Certificate): CertificateFields {
  const { extensions, subjectPublicKeyInfo } = AsnConvert.parse(raw, Certificate).tbsCertificate;
  const extension = (id: string) => extensions?.find(({ extnID }) => extnID === id)?.extnValue.buffer;
  const bytes = (buffer: ArrayBuffer | null | undefined) => Buffer.from(buffer ?? new ArrayBuffer(0));
  const usage = extension(id_ce_keyUsage);
  return {
    // Node escapes a comma inside a name, so one name cannot pass for two.
    dnsNames: subjectAltName
      .split(', ')
      .filter((name) => name.startsWith('DNS:'))
      .map((name) => name.slice('DNS:'.length).toLowerCase()),
    namesItsCurve: bytes(subjectPublicKeyInfo.algorithm.parameters)[0] === OBJECT_IDENTIFIER,
    maySign: !usage || AsnConvert.parse(usage, KeyUsage).toJSON().includes('digitalSignature'),
    mustStaple: bytes(extension(TLS_FEATURE)).includes(STATUS_REQUEST),
  };
}
