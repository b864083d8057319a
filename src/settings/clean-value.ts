// This matches only quotes that enclose the whole value. `"a", "b"` also starts and ends with a quote, and must not match.
const QUOTED = /^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’)$/;

export function withoutEditorMarks(text: string): string {
  return text.replace(/^\uFEFF/, '').replace(/\r\n?/g, '\n');
}

/** Removes what editors and shells add. A value of several lines keeps its indentation, which YAML needs. */
export function cleanValue(text: string): string {
  const plain = withoutEditorMarks(text);
  const trimmed = plain.trim();
  const quoted = QUOTED.exec(trimmed);
  if (quoted) return cleanValue(quoted.slice(1).join(''));
  return trimmed.includes('\n') ? plain.trimEnd() : trimmed;
}
