/** `undefined` for what is not JSON: the parser's own error quotes its input, which may be a Secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
