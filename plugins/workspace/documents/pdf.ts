// A PDF's text, by pages.
import { DshError } from 'dsh'
import { clipped, counted, plainOutput } from '../../lib/text.ts'
import { PAGE_BYTES } from '../fs/listing.ts'
import { WHOLE_FILE_BYTES } from '../fs/snapshot.ts'
import type { FileFormat } from './contract.ts'
import { parse, type Place } from './parser-process.ts'

/** After this long, the pages so far are the answer. */
const SECONDS = 12
const PAGE_CHARACTERS = 500_000
/** What comes out of a font that does not say which characters its glyphs are. */
const UNMAPPED = /[\uFFFD\p{Co}]/gu

export interface PdfPages {
  text: string
  /** The first page that was asked for and left out. */
  next?: number
  last: number
  total: number
}

/** Pages with no text share a line, so that a scanned book takes one. */
function withHeadings(pages: (string | null)[], first: number): string[] {
  const parts: string[] = []
  for (let at = 0; at < pages.length; at++) {
    const [page, start] = [pages[at], first + at]
    if (page) {
      const text = clipped(plainOutput(page).toWellFormed(), PAGE_CHARACTERS)
      const garbled = (text.match(UNMAPPED)?.length ?? 0) > text.length / 5
      parts.push(
        `[Page ${start}${garbled ? ': its fonts do not map to Unicode, so the text is garbled' : ''}]\n${text}`,
      )
      continue
    }
    while (pages[at + 1] === page) at++
    const range = first + at > start ? `Pages ${start}-${first + at}` : `Page ${start}`
    parts.push(`[${range}: ${page === null ? 'damaged' : 'no text'}]`)
  }
  return parts
}

export async function pdfPages(
  place: Place,
  name: string,
  data: Uint8Array,
  { offset, limit, bytes }: { offset?: number; limit?: number; bytes: number },
): Promise<PdfPages> {
  const first = offset || 1
  const wanted = limit ? first + limit - 1 : Infinity
  const job = { data, first, last: wanted, bytes, seconds: SECONDS }
  const found = await parse(place, 'pdf', job).catch((error: unknown) => {
    if (!(error instanceof DshError)) throw error
    const advice = error.code === 'too-large' && limit !== 1 ? ' Fewer pages, or others, may work.' : ''
    throw new DshError(error.code, `${name} is a PDF that cannot be read: ${error.message}.${advice}`)
  })
  if (found === 'password') {
    const advice = 'Given the password, a command such as qpdf --decrypt makes a copy that can be read.'
    throw new DshError('encrypted', `${name} is an encrypted PDF that needs a password. ${advice}`)
  }
  const { total, pages } = found
  if (first > total) {
    throw new DshError('bad-offset', `offset ${first} is past the end: ${name} has ${counted(total, 'page')}.`)
  }
  const parts = withHeadings(pages, first)
  if (pages.filter((page) => page === '').length * 2 >= pages.length) {
    const advice = 'To see one, make an image of it with a command such as pdftoppm -png, and read that'
    parts.push(`[A page with no text is blank, or is a picture such as a scan. ${advice}]`)
  }
  const last = first + pages.length - 1
  return { text: parts.join('\n\n'), last, total, next: last < Math.min(wanted, total) ? last + 1 : undefined }
}

export const pdfFormat = (install: string): FileFormat => ({
  async read({ call: { signal }, name, offset, limit, program, bytes }) {
    const range = { offset, limit, bytes: program ? WHOLE_FILE_BYTES : PAGE_BYTES }
    const { text, next, last, total } = await pdfPages({ install, signal }, name, await bytes(), range)
    // A program would take a part for the whole.
    if (program && next) throw new DshError('too-large', `${name} has ${total} pages. Give offset and limit for fewer.`)
    if (program) return text
    const more = last < total ? `. Go on with offset=${last + 1}` : ''
    return `${text}\n\n[The PDF has ${counted(total, 'page')}${more}]`
  },
})
