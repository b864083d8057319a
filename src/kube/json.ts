/** Returns `undefined` if the text is not JSON, because the parser's error quotes its input, which may be a Secret. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
