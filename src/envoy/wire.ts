// Encoded protobuf messages can be concatenated, which merges their fields. That lets a table of thousands of routes be
// assembled from bytes that were encoded once.
import type { DescField, DescMessage, MessageInitShape } from '@bufbuild/protobuf';
import { BinaryWriter, WireType } from '@bufbuild/protobuf/wire';
import { ApiVersion } from '../generated/envoy/config/core/v3/config_source_pb.js';
import { encode } from './resources.ts';

/** The pieces of a message, as the value of a field of another. */
export function embed(field: DescField, pieces: readonly Uint8Array[]): Uint8Array[] {
  return [new BinaryWriter().tag(field.number, WireType.LengthDelimited).uint32(lengthOf(pieces)).finish(), ...pieces];
}

/** `Buffer.concat` may cut its result from a shared slab, all of which a long-lived result would keep alive. */
export function join(pieces: readonly Uint8Array[]): Uint8Array {
  const bytes = new Uint8Array(lengthOf(pieces));
  let offset = 0;
  for (const piece of pieces) {
    bytes.set(piece, offset);
    offset += piece.length;
  }
  return bytes;
}

export function lengthOf(pieces: readonly Uint8Array[]): number {
  return pieces.reduce((sum, piece) => sum + piece.length, 0);
}

export type Packed = ReturnType<typeof pack>;
export type Extension = ReturnType<typeof extension>;

export function pack<Schema extends DescMessage>(schema: Schema, init: MessageInitShape<Schema>) {
  return { typeUrl: `type.googleapis.com/${schema.typeName}`, value: encode(schema, init) };
}

export function extension<Schema extends DescMessage>(name: string, schema: Schema, init: MessageInitShape<Schema>) {
  return { name, typedConfig: pack(schema, init) };
}

/** A filter, transport socket or access log: they all hold their configuration in the same oneof. */
export function plugin<Schema extends DescMessage>(name: string, schema: Schema, init: MessageInitShape<Schema>) {
  return asPlugin(extension(name, schema, init));
}

export function asPlugin({ name, typedConfig }: Extension) {
  return { name, configType: { case: 'typedConfig', value: typedConfig } } as const;
}

export function inlineText(text: string) {
  return { specifier: { case: 'inlineString', value: text } } as const;
}

export function textFormat(template: string) {
  return { case: 'textFormatSource', value: inlineText(template) } as const;
}

export function socketAddress(address: string, port: number, ipv4Compat = false) {
  const value = { address, portSpecifier: { case: 'portValue', value: port }, ipv4Compat } as const;
  return { address: { case: 'socketAddress', value } } as const;
}

export function exactly(value: string) {
  return { matchPattern: { case: 'exact', value } } as const;
}

export function beginning(value: string) {
  return { matchPattern: { case: 'prefix', value } } as const;
}

export function containing(value: string) {
  return { matchPattern: { case: 'contains', value } } as const;
}

/** The regular expression must match the whole text. */
export function matching(regex: string) {
  // Without a size of its own, an expression may have only 100 instructions. The limits on our input bound ours.
  const engineType = { case: 'googleRe2', value: { maxProgramSize: 2 ** 31 } } as const;
  return { matchPattern: { case: 'safeRegex', value: { regex, engineType } } } as const;
}

/** Gives up waiting after Envoy's 15 s, so that one lost resource cannot hold back all later ones. */
export const FROM_ADS = {
  configSourceSpecifier: { case: 'ads', value: {} },
  resourceApiVersion: ApiVersion.V3,
} as const;
/** Waits for ever, so that a new gateway takes no traffic without it. */
export const FROM_ADS_OR_WAIT = { ...FROM_ADS, initialFetchTimeout: {} } as const;

/** A filter whose configuration comes by ECDS. It has no default and no timeout, so no request can bypass it. */
export function byEcds({ name, typedConfig }: Extension) {
  const value = { configSource: FROM_ADS_OR_WAIT, typeUrls: [typedConfig.typeUrl] };
  return { name, configType: { case: 'configDiscovery', value } } as const;
}
