export interface PemBlock {
  readonly label: string;
  /** This is empty if the block's END line is missing. */
  readonly der: Buffer;
  readonly encrypted: boolean;
}

/** Finds the PEM blocks in a text. It tolerates other text around them, indentation and any line ending. */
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
