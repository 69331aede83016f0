// A million short texts in one string, which is far quicker to load and to search than a million strings.

/**
 * Where each line starts, and where one more would.
 * @param {string} text
 */
function lineStarts(text) {
  const starts = [];
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) starts.push(at + 1);
  return Int32Array.from(starts);
}

export class TextColumn {
  /** @param {string} lines Each ends in a line break. */
  constructor(lines) {
    this.text = `\n${lines}`;
    this.starts = lineStarts(this.text);
    this.length = this.starts.length - 1;
    this.lower = this.text.toLowerCase();
    // A few letters, such as İ, are longer in lower case.
    this.lowerStarts = this.lower.length === this.text.length ? this.starts : lineStarts(this.lower);
  }

  /**
   * A line, or null if the column ends before it.
   * @param {number} line
   */
  get(line) {
    return line < this.length ? this.text.slice(this.starts[line], this.starts[line + 1] - 1) : null;
  }

  /**
   * Sets the mark of each line that contains `word`, which is in lower case.
   * @param {string} word
   * @param {Uint8Array} marks
   */
  mark(word, marks) {
    const { lower, lowerStarts } = this;
    let line = 0;
    for (let at = lower.indexOf(word); at >= 0; at = lower.indexOf(word, lowerStarts[line + 1])) {
      while (lowerStarts[line + 1] <= at) line++;
      marks[line] = 1;
    }
    return marks;
  }

  /**
   * The first lines that are `word` and no more.
   * @param {string} word
   * @param {number} most
   */
  equalTo(word, most) {
    const [lines, whole] = [/** @type {number[]} */ ([]), `\n${word}\n`];
    let line = 0;
    for (let at = this.lower.indexOf(whole); at >= 0 && lines.length < most; at = this.lower.indexOf(whole, at + 1)) {
      while (this.lowerStarts[line] <= at) line++;
      lines.push(line);
    }
    return lines;
  }
}
