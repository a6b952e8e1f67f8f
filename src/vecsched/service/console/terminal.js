// The end of a log as a terminal would show it, without the codes that are meant for one.

// A browser takes over a second to lay out tens of thousands of lines.
const LINES_KEPT = 3000;
const CHARACTERS_KEPT = 200_000;

// The sequences of ECMA-48, each also when its line ends before it does, as the last line may.
const CODES = new RegExp(
  [
    /\x1b[\]PX^_k][^\x07\x1b]*(?:\x07|\x1b\\)?/, // a string, such as a title or a link's address
    /\x1b\[[0-?]*[ -/]*[@-~]?/, // a colour, or a move of the cursor
    /\x1b[ -/]*[0-~]?/, // any other, such as the choice of a character set
    /[\x00-\x07\x0b\x0c\x0e-\x1f\x7f]/,
  ]
    .map((each) => each.source)
    .join("|"),
  "g",
);

// A progress bar redraws itself after a carriage return or backspaces. Only its last frame is shown.
function visible(line) {
  const frame = line.replace(CODES, "").split("\r").findLast(Boolean) ?? "";
  if (!frame.includes("\b")) return frame;
  const cells = [];
  let column = 0;
  for (const character of frame) {
    if (character === "\b") column = Math.max(column - 1, 0);
    else cells[column++] = character;
  }
  return cells.join("");
}

// Each pod's lines are put together by themselves, since a chunk may end within a line or within a code.
export class Screen {
  isCut = false;
  #lines = [];
  #unfinished = new Map();

  write(pod, text) {
    for (const piece of text.match(/[^\n]*\n|[^\n]+/g) ?? []) {
      const line = this.#unfinished.get(pod) ?? { pod, text: "" };
      if (!this.#unfinished.has(pod)) this.#lines.push(line);
      line.text += piece;
      if (piece.endsWith("\n")) this.#unfinished.delete(pod);
      else this.#unfinished.set(pod, line);
    }
  }

  // Drops all that was written, for when the output that follows does not join on to it.
  restart() {
    this.#lines = [];
    this.#unfinished.clear();
    this.isCut = true;
  }

  // Returns the last lines, with each one's pod if there are several, and forgets the earlier ones.
  show(hasPods) {
    let first = this.#lines.length;
    const earliest = Math.max(first - LINES_KEPT, 0);
    for (let size = 0; first > earliest && size < CHARACTERS_KEPT; ) size += this.#lines[--first].text.length;
    for (const line of this.#lines.splice(0, first)) {
      if (this.#unfinished.get(line.pod) === line) this.#unfinished.delete(line.pod);
      this.isCut = true;
    }
    for (const line of this.#lines.filter(({ text }) => text.length > CHARACTERS_KEPT)) {
      line.text = line.text.slice(-CHARACTERS_KEPT);
      this.isCut = true;
    }
    const text = this.#lines
      .map(({ pod, text }) => `${hasPods ? `[${pod}] ` : ""}${visible(text.replace("\n", ""))}`)
      .join("\n");
    return this.#lines.at(-1)?.text.endsWith("\n") ? `${text}\n` : text;
  }
}
