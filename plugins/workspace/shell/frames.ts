// What is left of output that redraws itself, when it went to a pipe. A pipe has no width, so no line is wrapped.
import { plainOutput } from '../../lib/text.ts'

/** How far back output can still be redrawn. */
const WINDOW_LINES = 200
const WINDOW_CHARACTERS = 65_536
/** A longer line is data, so a carriage return ends it. */
const LONGEST_FRAME = 16_384
const FARTHEST_MOVE = 500

const ANY_CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/
/** The start of an escape sequence or of a CRLF, whose end may be in the next chunk. */
const UNFINISHED = /(?:\x1b(?:\[[0-?]*[ -/]*|\][^\x07\x1b\n]*\x1b?|[ -/]*)|\r)$/
const REDRAW = /\r(?!\n)|\x08|\x1b(?:[78Mc]|\[(?:[\d;]*[A-HJKfsu]|\?(?:47|1047|1049)[hl]))/
const PARTS = new RegExp(`(\r?\n|${REDRAW.source})`)

export const OVERWRITTEN = String.raw`[Overwritten text is left out. To see it, as for a file with CR line ends, pipe to tr '\r' '\n'.]`

/** Turns output into plain text, in which each line is as it was last drawn. */
export class Frames {
  /** Some text has been drawn over or erased. Whoever reports that may reset it. */
  overwritten = false
  private held = ''
  /** The end of the output, until something is redrawn. From then on `lines` has it. */
  private plain = ''
  private lines?: string[]
  private row = 0
  private column = 0
  /** The row at which the program first took over the screen. What came before is not erased. */
  private top?: number
  private saved?: { row: number; column: number }

  /**
   * `commit` gets the text that can no longer change, and `show` gets every frame as it comes. With `whole`, nothing is
   * redrawn, and a carriage return ends a line.
   */
  constructor(
    private readonly commit: (text: string) => void,
    private readonly show?: (text: string) => void,
    private readonly whole = false,
  ) {}

  add(chunk: string): void {
    const text = this.held + chunk
    const hasControls = ANY_CONTROL.test(text)
    this.held = (hasControls && UNFINISHED.exec(text.slice(-512))?.[0]) || ''
    this.write(text.slice(0, text.length - this.held.length), hasControls)
  }

  /** What follows the committed text, as it is now. */
  view(): string {
    if (!this.lines) return this.plain
    const last = Math.max(this.row, this.lines.findLastIndex(Boolean))
    return this.lines
      .slice(0, last + 1)
      .join('\n')
      .toWellFormed()
  }

  /** Call it when nothing more comes. */
  flush(): void {
    if (this.held) this.write(this.held, true)
    this.held = ''
  }

  private write(text: string, hasControls: boolean): void {
    const plain = hasControls ? plainOutput(text) : text
    if (plain) this.show?.(plain)
    // In binary data, what looks like a movement is an accident.
    const redraws = !this.whole && hasControls && REDRAW.test(text) && !(text.includes('\0') && text.includes('\ufffd'))
    if (!redraws && !this.lines) return this.append(plain)
    if (!this.lines) {
      this.lines = this.plain.split('\n')
      this.row = this.lines.length - 1
      this.column = this.lines[this.row]!.length
      this.plain = ''
    }
    for (const [at, part] of (redraws ? text : plain).split(PARTS).entries()) {
      if (at % 2) this.act(this.lines, part)
      else if (part) this.draw(this.lines, redraws ? plainOutput(part) : part)
    }
    this.trim(this.lines)
  }

  private append(text: string): void {
    this.plain += text
    if (this.plain.length < 2 * WINDOW_CHARACTERS) return
    const { plain } = this
    const cut = plain.indexOf('\n', plain.length - WINDOW_CHARACTERS) + 1 || plain.length
    this.plain = plain.slice(cut)
    this.commit(plain.slice(0, cut))
  }

  private draw(lines: string[], text: string): void {
    const { row, column } = this
    const line = lines[row]!
    if (column < line.length) this.drop(line.slice(column, column + text.length))
    lines[row] =
      column === line.length
        ? line + text
        : line.slice(0, column).padEnd(column) + text + line.slice(column + text.length)
    this.column += text.length
  }

  private drop(text: string): void {
    this.overwritten ||= /\S/.test(text)
  }

  private moveTo(lines: string[], row: number, column: number): void {
    this.row = Math.max(row, 0)
    this.column = Math.max(column, 0)
    while (lines.length <= this.row) lines.push('')
  }

  private act(lines: string[], control: string): void {
    if (control.endsWith('\n')) return this.moveTo(lines, this.row + 1, 0)
    if (lines[this.row]!.length > LONGEST_FRAME) this.moveTo(lines, this.row + 1, 0)
    const { row, column } = this
    if (control === '\r') return this.moveTo(lines, row, 0)
    if (control === '\b') return this.moveTo(lines, row, column - 1)
    const [first = 0, second = 0] = (control.slice(2).match(/^[\d;]*/)?.[0] ?? '').split(';').map(Number)
    const count = Math.min(first || 1, FARTHEST_MOVE)
    const unused = (): number => lines.findLastIndex(Boolean) + 1
    switch (control.at(-1)) {
      case 'A':
      case 'M':
        return this.moveTo(lines, row - count, column)
      case 'B':
        return this.moveTo(lines, row + count, column)
      case 'C':
        return this.moveTo(lines, row, column + count)
      case 'D':
        return this.moveTo(lines, row, column - (first || 1))
      case 'E':
        return this.moveTo(lines, row + count, 0)
      case 'F':
        return this.moveTo(lines, row - count, 0)
      case 'G':
        return this.moveTo(lines, row, count - 1)
      case 'H':
      case 'f':
        return this.moveTo(lines, (this.top ??= unused()) + count - 1, Math.min(second, FARTHEST_MOVE) - 1)
      case 'K':
        return this.eraseLine(lines, first)
      case 'J':
        if (first === 2) return this.clear(lines, (this.top ??= unused()))
        if (!first) this.drop(lines.splice(row + 1).join(''))
        return first < 2 ? this.eraseLine(lines, first) : undefined
      case 'c':
        return this.clear(lines, (this.top ??= unused()))
      case '7':
      case 's':
        return void (this.saved = { row, column })
      case '8':
      case 'u':
        return this.saved && this.moveTo(lines, this.saved.row, this.saved.column)
      // The alternate screen. Its last frame stays.
      case 'h':
        return this.moveTo(lines, (this.top = unused()), 0)
      case 'l':
        this.top = undefined
        return this.moveTo(lines, unused(), 0)
    }
  }

  private eraseLine(lines: string[], part: number): void {
    const { row, column } = this
    this.drop(lines[row]!.slice(part ? 0 : column, part === 1 ? column + 1 : undefined))
    const rest = part === 1 ? lines[row]!.slice(column + 1) : ''
    lines[row] = part ? rest && ' '.repeat(column + 1) + rest : lines[row]!.slice(0, column)
  }

  private clear(lines: string[], top: number): void {
    this.drop(lines.splice(top).join(''))
    this.moveTo(lines, top, 0)
  }

  private trim(lines: string[]): void {
    let [kept, size] = [0, 0]
    while (kept < Math.min(lines.length, WINDOW_LINES) && size < 4 * WINDOW_CHARACTERS)
      size += lines.at(-++kept)!.length
    const gone = lines.length - kept
    if (gone) {
      this.commit(`${lines.splice(0, gone).join('\n').toWellFormed()}\n`)
      this.row = Math.max(this.row - gone, 0)
      this.top &&= Math.max(this.top - gone, 0)
      if (this.saved) this.saved.row -= gone
    }
    if (lines[0]!.length < 4 * WINDOW_CHARACTERS) return
    // One endless line. Its end stays, which marks it as data.
    const [line] = lines as [string]
    let cut = line.length - WINDOW_CHARACTERS
    if (line.codePointAt(cut - 1)! > 0xffff) cut--
    this.commit(line.slice(0, cut))
    lines[0] = line.slice(cut)
    if (!this.row) this.column = Math.max(this.column - cut, 0)
  }
}
