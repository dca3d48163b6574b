import type { Spool } from '../../core/tools/contract.ts'
import { Frames } from './frames.ts'

/** Characters of each end of the output that stay in memory. */
const KEPT = 2_000_000
/** Characters kept of each end of binary output. */
const KEPT_OF_BINARY = 1000

const splitsPair = (text: string, at: number): boolean => (text.codePointAt(at - 1) ?? 0) > 0xffff

/** A command's output as plain text, in bounded memory. */
export class Transcript {
  private head = ''
  private readonly tail: string[] = []
  private tailLength = 0
  private droppedBytes = 0
  private shown = 0
  private spool?: Spool
  private readonly frames: Frames

  /**
   * `show` gets the text as it comes, up to a limit: a front end must not be flooded either. A program gets every
   * frame and all that memory holds, and the model the last frame and as much as a result may.
   */
  constructor(
    private readonly show: (text: string) => void,
    private readonly openSpool?: () => Spool | undefined,
    private readonly forProgram = false,
  ) {
    this.frames = new Frames(
      (text) => this.keep(text),
      (text) => this.showLive(text),
      forProgram,
    )
  }

  get overwritten(): boolean {
    return this.frames.overwritten
  }

  add(chunk: string): void {
    this.frames.add(chunk)
  }

  async finish(): Promise<string> {
    this.frames.flush()
    this.keep(this.frames.view())
    const { head, droppedBytes } = this
    const tail = this.tail.join('')
    const text = head + tail
    const binary = text.length >= 4 * KEPT_OF_BINARY && isBinary(text)
    if (!binary && !droppedBytes) return text
    const saved = await (droppedBytes ? this.spool?.finish(tail) : this.openSpool?.()?.finish(text))
    if (!binary) {
      const gap = saved ? `are left out here. ${saved.whereabouts} ` : 'were dropped here'
      return saved && !this.forProgram ? saved.shortened : `${head}\n[${droppedBytes} bytes of output ${gap}]\n${tail}`
    }
    const ends = [KEPT_OF_BINARY, text.length - KEPT_OF_BINARY].map((at) => (splitsPair(text, at) ? at - 1 : at))
    const notice =
      'Binary output, left out. Bytes that are not text are lost; for them, send it to a file or through od.'
    return `${text.slice(0, ends[0])}\n[${notice}${saved ? ` ${saved.whereabouts} ` : ''}]\n${text.slice(ends[1])}`
  }

  private showLive(text: string): void {
    if (this.shown >= KEPT) return
    this.shown += text.length
    this.show(this.shown < KEPT ? text : `${text}\n[further output is not shown live]\n`)
  }

  private keep(text: string): void {
    if (!text) return
    if (this.head.length < KEPT) {
      this.head += text
      return
    }
    this.tail.push(text)
    this.tailLength += text.length
    for (let first = this.tail[0]; first && this.tailLength - first.length >= KEPT; first = this.tail[0]) {
      if (!this.droppedBytes) (this.spool = this.openSpool?.())?.add(this.head)
      this.spool?.add(first)
      this.tail.shift()
      this.tailLength -= first.length
      this.droppedBytes += Buffer.byteLength(first)
    }
  }
}

function isBinary(text: string): boolean {
  let unreadable = 0
  for (let at = text.indexOf('\ufffd'); at >= 0; at = text.indexOf('\ufffd', at + 1)) unreadable++
  return unreadable > text.length / 3
}
