import { DshError } from 'dsh'
import { scanLines } from './lines.ts'
import { PAGE_BYTES } from './listing.ts'

export const PAGE_LINES = 2000

export type Range = { path: string; offset?: number; limit?: number }

/** The lines of a text that fit in one result, and how to get the next. */
export async function page(pieces: AsyncIterable<string> | string[], args: Range, numbered: boolean): Promise<string> {
  const first = args.offset || 1
  const limit = Math.min(args.limit || PAGE_LINES, PAGE_LINES)
  const lines: string[] = []
  let bytes = 0
  const total = await scanLines(pieces, first, (text, number) => {
    const line = numbered ? `${number}\t${text}` : text
    bytes += Buffer.byteLength(line) + 1
    if (lines.length === limit || (lines.length && bytes > PAGE_BYTES)) return false
    lines.push(line)
    return true
  })
  if (total === undefined) lines.push(`[There is more. Go on with offset=${first + lines.length}]`)
  else if (total && total < first) {
    throw new DshError('bad-offset', `offset ${first} is past the end: the last line of ${args.path} is ${total}.`)
  }
  return lines.join('\n')
}
