export interface PemBlock {
  readonly label: string;
  /** Empty if the block has no end. */
  readonly der: Buffer;
  readonly encrypted: boolean;
}

/** The blocks of a text, whatever surrounds, indents or ends their lines. */
export function pemBlocks(text: string): PemBlock[] {
  return text
    .split('-----BEGIN ')
    .slice(1)
    .flatMap((part) => {
      const label = /^([A-Z0-9 ]{1,40})-----/.exec(part)?.[1];
      if (!label) return [];
      const end = part.indexOf(`-----END ${label}-----`);
      const body = end < 0 ? '' : part.slice(`${label}-----`.length, end);
      const encrypted = label.startsWith('ENCRYPTED') || body.includes('Proc-Type:');
      return [{ label, der: Buffer.from(body, 'base64'), encrypted }];
    });
}
