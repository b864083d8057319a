// The few fields that decide whether Envoy loads a certificate, and that node:crypto does not show. The X.509 library
// would read them too, but every controller checks Secrets, and few ever need that library in memory.

import type { X509Certificate } from 'node:crypto';

const TAG = { bitString: 0x03, oid: 0x06, dnsName: 0x82, version: 0xa0, extensions: 0xa3 };
const OID = { keyUsage: '551d0f', subjectAltName: '551d11', tlsFeature: '2b06010505070118' };
const DIGITAL_SIGNATURE = 0x80;
const STATUS_REQUEST = 5;

export interface CertificateFields {
  readonly dnsNames: string[];
  readonly namesItsCurve: boolean;
  readonly maySign: boolean;
  readonly mustStaple: boolean;
}

interface Element {
  readonly tag: number;
  readonly content: Buffer;
}

/** Throws on malformed DER. */
export function fieldsOf({ raw }: X509Certificate): CertificateFields {
  const [body] = inside(elementsOf(raw)[0]);
  const fields = inside(body).filter(({ tag }) => tag !== TAG.version);
  const [keyAlgorithm] = inside(fields[5]);
  const extensions = inside(inside(fields.find(({ tag }) => tag === TAG.extensions))[0]).map(inside);
  const extension = (oid: string) => {
    const parts = extensions.find(([id]) => id?.content.toString('hex') === oid);
    return inside(parts?.at(-1))[0];
  };
  const usage = extension(OID.keyUsage);
  return {
    dnsNames: inside(extension(OID.subjectAltName))
      .filter(({ tag }) => tag === TAG.dnsName)
      .map(({ content }) => content.toString('latin1').toLowerCase()),
    namesItsCurve: inside(keyAlgorithm)[1]?.tag === TAG.oid,
    maySign: !usage || (usage.tag === TAG.bitString && ((usage.content[1] ?? 0) & DIGITAL_SIGNATURE) !== 0),
    mustStaple: inside(extension(OID.tlsFeature)).some(({ content }) => content[0] === STATUS_REQUEST),
  };
}

function inside(element: Element | undefined): Element[] {
  return element ? elementsOf(element.content) : [];
}

function elementsOf(der: Buffer): Element[] {
  const elements: Element[] = [];
  for (let offset = 0; offset < der.length; ) {
    const first = der.readUInt8(offset + 1);
    const lengthBytes = first < 0x80 ? 0 : first - 0x80;
    const start = offset + 2 + lengthBytes;
    const end = start + (first < 0x80 ? first : der.readUIntBE(offset + 2, lengthBytes));
    if (end > der.length) throw new RangeError('a DER element runs past its container');
    elements.push({ tag: der.readUInt8(offset), content: der.subarray(start, end) });
    offset = end;
  }
  return elements;
}
