// Extracts a PDF's text. pdf.js runs a document's scripts only in its viewer, which is not bundled.
import { join } from 'node:path'
import type { PDFPageProxy } from 'pdfjs-dist'
import { serve } from './serve.ts'

/** It gives pages from `first` to `last` while they fit in `bytes`, and always one. */
export type PdfJob = { data: Uint8Array; first: number; last: number; bytes: number; seconds: number }
/** A page that could not be parsed is null. */
export type PdfText = 'password' | { total: number; pages: (string | null)[] }

/** Some fonts share a glyph between a character and its radical, and name the radical. */
const RADICALS = /[\u2f00-\u2fd5]/g
/** The dots that lead to a page number. */
const LEADERS = / ?(?:\. ){8,}\.? ?/g
/** Anything further right is another column. */
const MOST_INDENT = 32

/** pdf.js expects the browser's, but its values matter only for drawing. */
class DOMMatrix {
  scaleSelf = (): this => this
  translateSelf = (): this => this
}

/** `code` is set if the line starts in a fixed-width font: where, and how wide a character is. */
type Line = { text: string; y: number; height: number; code?: { x: number; width: number } }

async function linesOf(page: PDFPageProxy): Promise<Line[]> {
  const { items, styles } = await page.getTextContent()
  const lines: Line[] = []
  let line: Line | undefined
  for (const item of items) {
    if (!('str' in item)) continue
    const { str, width, height, transform, fontName, hasEOL } = item
    if (!line && str.trim()) {
      const fixed = styles[fontName]?.fontFamily === 'monospace' && width > 0
      const code = fixed ? { x: transform[4], width: width / str.length } : undefined
      lines.push((line = { text: '', y: transform[5], height, code }))
    }
    // Two spaces keep a table's columns apart.
    if (line) line.text += str === ' ' && width > line.height ? '  ' : str
    if (hasEOL) line = undefined
  }
  return lines
}

/** With a blank line between paragraphs, and code indented as it is on the page. */
function laidOut(lines: readonly Line[]): string {
  let margin: number | undefined
  const texts = lines.map(({ text, y, height, code }, at) => {
    const above = lines[at - 1]
    const gap = above && above.y - y > 1.8 * Math.max(height, above.height) ? '\n' : ''
    margin = code && Math.min(margin ?? code.x, code.x)
    const indent = code ? Math.round((code.x - margin!) / code.width) : 0
    return gap + ' '.repeat(indent <= MOST_INDENT ? indent : 0) + text.replace(LEADERS, ' … ')
  })
  return texts.join('\n')
}

async function textOf(page: PDFPageProxy): Promise<string> {
  let text = laidOut(await linesOf(page))
  // What was typed into a form is not in the page's content.
  for (const { fieldName, fieldValue, contentsObj, subtype } of await page.getAnnotations().catch(() => [])) {
    const value = [fieldValue ?? ''].flat().join(', ')
    if (value && value !== 'Off') text += `\n[Field ${fieldName}: ${value}]`
    else if (contentsObj?.str && !['Link', 'Popup', 'Widget'].includes(subtype)) text += `\n[Note: ${contentsObj.str}]`
  }
  return text.replace(RADICALS, (radical) => radical.normalize('NFKC')).trim()
}

void serve(async ({ data, first, last, bytes, seconds }: PdfJob): Promise<PdfText> => {
  // The library logs to stdout.
  console.log = console.info = console.warn = () => {}
  Object.assign(globalThis, { DOMMatrix })
  await import('pdfjs-dist/legacy/build/pdf.worker.mjs' as string)
  const { getDocument } = await import('pdfjs-dist/legacy/build/pdf.mjs')
  const options = { cMapUrl: join(process.cwd(), 'cmaps/'), isEvalSupported: false, verbosity: 0 }
  const document = await getDocument({ data: new Uint8Array(data), ...options }).promise.catch((error: Error) => {
    if (error.name !== 'PasswordException') throw error
  })
  if (!document) return 'password'

  const pages: (string | null)[] = []
  let room = bytes
  for (let number = first; number <= Math.min(last, document.numPages); number++) {
    const text = await document
      .getPage(number)
      .then((page) => textOf(page).finally(() => page.cleanup()))
      .catch(() => null)
    // With its heading.
    if (text) room -= Buffer.byteLength(text) + 20
    if (pages.length && room < 0) break
    pages.push(text)
    if (process.uptime() > seconds) break
  }
  return { total: document.numPages, pages }
})
