import { Frames, OVERWRITTEN } from '../shell/frames.ts'
import type { Unread } from './unread.ts'

/** Turns what a job prints into unread text. */
export interface Output {
  add(text: string): void
  /** Moves what is on show now to the unread text. */
  keep(): void
  /** The unread text, with what is on show now. */
  peek(): string
  /** Nothing more comes. */
  end(): Promise<void>
}

/** For a job with no terminal. */
export function pipedOutput(unread: Unread): Output {
  let frames: Frames | undefined = new Frames((text) => unread.commit(text))
  return {
    add: (text) => frames?.add(text),
    keep() {
      if (!frames) return
      unread.keep(frames.view())
      if (frames.overwritten) unread.add(`${OVERWRITTEN}\n`)
      frames.overwritten = false
    },
    peek: () => unread.peek(frames?.view() ?? ''),
    async end() {
      frames?.flush()
      this.keep()
      frames = undefined
    },
  }
}
