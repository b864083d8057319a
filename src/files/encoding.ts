/** The text of a file, as editors and shells save it: UTF-8 or UTF-16, marked or not. `undefined` for anything else. */
export function decodeText(bytes: Uint8Array): string | undefined {
  const [first, second] = bytes;
  let encoding = 'utf-8';
  if ((first === 0xff && second === 0xfe) || second === 0) encoding = 'utf-16le';
  else if ((first === 0xfe && second === 0xff) || first === 0) encoding = 'utf-16be';
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    return text.includes('\0') ? undefined : text;
  } catch {
    return undefined;
  }
}
