// Finds and replaces text whatever its line ends, touching as little of the file as it can.
import { DshError } from 'dsh'
import { carryOver, differences, findAlike, nearestText, realText } from './look-alikes.ts'

export interface Edit {
  old_string: string
  new_string: string
  replace_all?: boolean
}

const LISTED_LINES = 10
/** Counting every place where a long text overlaps itself would take quadratic time. */
const MOST_COUNTED = 1000

const toLf = (text: string): string => text.replaceAll('\r\n', '\n')

interface Replaced {
  after: string
  /** How many places changed, and from which lines. */
  count: number
  where: string
  /** The text before and after the change, if it is in one place. */
  kept?: [string, string]
  /** How the file differed from `old_string`, if it only looked the same. */
  note?: string
}

/** Each edit applies to the result of those before it. */
export function replaceInTurn(before: string, edits: readonly Edit[], path: string): Replaced[] {
  const done: Replaced[] = []
  for (const [at, edit] of edits.entries()) {
    const text = done.at(-1)?.after ?? before
    const places = (within: string): number => occurrences(toLf(within), toLf(edit.old_string), 1, 2).length
    try {
      if (!edit.old_string && text)
        throw new DshError('exists', `${path} already exists. Put the text to replace in old_string.`)
      // Checked first, so that a look-alike elsewhere does not stand in for text that was just replaced.
      if (at && edit.old_string && !places(text) && places(before)) {
        const earlier = done.findIndex(({ after }) => !places(after)) + 1
        throw new DshError('no-match', `It overlaps edit ${earlier}, which changed its old_string. Merge the two.`)
      }
      const filled = { after: edit.new_string.toWellFormed(), count: 1, where: 'line 1' }
      done.push(edit.old_string ? replace(text, { ...edit, path }) : filled)
    } catch (error) {
      if (edits.length === 1 || !(error instanceof DshError)) throw error
      const order = at ? ' Each edit applies to the result of those before it.' : ''
      const lead = `Edit ${at + 1} of ${edits.length} failed, so none was made: correct it and send them all again.`
      throw new DshError(error.code, `${lead}${order}\n${error.message}`)
    }
  }
  return done
}

export function replace(before: string, args: Edit & { path: string }): Replaced {
  // A CR that the model spelled out, and that the file has, is meant literally.
  const literal = args.old_string.includes('\r') && before.includes(args.old_string)
  const view = literal ? (text: string) => text : toLf
  const text = view(before)
  let from = view(args.old_string.toWellFormed())
  let to = view(args.new_string.toWellFormed())
  if (from === to) throw new DshError('no-change', 'old_string and new_string are the same.')

  // Places that overlap are as ambiguous as any others.
  const places = args.replace_all ? occurrences(text, from, from.length) : occurrences(text, from, 1, MOST_COUNTED)
  let note: string | undefined
  if (!places.length) {
    const alike = lookAlike(text, from, to, args.path)
    places.push(alike.start)
    ;({ from, to, note } = alike)
  }
  const where = lineList(text, places)
  if (places.length > 1 && !args.replace_all) {
    const found = `old_string occurs ${places.length}${places.length < MOST_COUNTED ? '' : ' or more'} times in ${args.path} (${where})`
    throw new DshError('ambiguous', `${found}; add context or set replace_all.`)
  }

  const [head, tail] = sharedEnds(from, to)
  const inserted = to.slice(head, to.length - tail)
  const original = literal ? (at: number) => at : crlfOffsets(before)
  const fit = literal ? () => inserted : lineEndFitter(before, inserted)
  let after = ''
  let [start, copied] = [0, 0]
  for (const place of places) {
    start = original(place + head)
    after += before.slice(copied, start) + fit(start)
    copied = original(place + from.length - tail)
  }
  const rest = before.slice(copied)
  const count = places.length
  return { after: after + rest, count, where, note, kept: count === 1 ? [before.slice(0, start), rest] : undefined }
}

/** The same edit in the file's own characters, if one place looks like `from` and the result is certain. */
function lookAlike(text: string, from: string, to: string, path: string) {
  const places = findAlike(text, from)
  const [first] = places
  if (!first) throw new DshError('no-match', describeMiss(text, from, to, path))
  const [real, note] = [realText(first), differences(first)]
  const carried = places.length === 1 ? carryOver(first, to) : undefined
  if (carried !== undefined && carried !== real) return { start: first.start, from: real, to: carried, note }
  const starts = places.map(({ start }) => start)
  const found = `old_string only looks like the text at ${lineList(text, starts)} of ${path}. ${note}`
  if (carried === real) throw new DshError('no-change', `${found} It already reads as new_string does.`)
  const advice = `Copy it exactly${places.length > 1 ? ', with enough context to be unique' : ''}`
  throw new DshError('no-match', `${found} ${advice}:\n${real.split('\n', 20).join('\n')}`)
}

function occurrences(text: string, needle: string, stride: number, most = Infinity): number[] {
  const places: number[] = []
  for (let at = text.indexOf(needle); at >= 0 && places.length < most; at = text.indexOf(needle, at + stride))
    places.push(at)
  return places
}

/** The lengths of the context that both strings start and end with, whose bytes need not be touched. */
function sharedEnds(from: string, to: string): [number, number] {
  const shorter = Math.min(from.length, to.length)
  let head = 0
  while (head < shorter && from[head] === to[head]) head++
  if (!from.slice(0, head).isWellFormed()) head--
  let tail = 0
  while (head + tail < shorter && from.at(-1 - tail) === to.at(-1 - tail)) tail++
  if (!from.slice(from.length - tail).isWellFormed()) tail--
  return [head, tail]
}

/** Maps rising offsets in the LF view of a text to offsets in the text. */
function crlfOffsets(text: string): (at: number) => number {
  let removed = 0
  let next = text.indexOf('\r\n')
  return (at) => {
    for (; next >= 0 && next - removed < at; next = text.indexOf('\r\n', next + 2)) removed++
    return at + removed
  }
}

/** Gives inserted text the line end of the line that it lands on. */
function lineEndFitter(text: string, inserted: string): (at: number) => string {
  if (!inserted.includes('\n') || !text.includes('\r\n')) return () => inserted
  return (at) => {
    const next = text.indexOf('\n', at)
    return text[(next < 0 ? text.lastIndexOf('\n') : next) - 1] === '\r' ? inserted.replaceAll('\n', '\r\n') : inserted
  }
}

function lineList(text: string, places: readonly number[]): string {
  let line = 1
  let next = text.indexOf('\n')
  const numbers = places.slice(0, LISTED_LINES).map((place) => {
    for (; next >= 0 && next < place; next = text.indexOf('\n', next + 1)) line++
    return line
  })
  const lines = [...new Set(numbers)]
  return `line${lines.length > 1 ? 's' : ''} ${lines.join(', ')}${places.length > LISTED_LINES ? ', …' : ''}`
}

/** Points to what the model most likely meant, and shows it as it really is. */
function describeMiss(text: string, from: string, to: string, path: string): string {
  const missing = `old_string was not found in ${path}.`
  const unnumbered = from.replace(/^ *\d+\t/gm, '')
  if (unnumbered && text.includes(unnumbered)) return `${missing} Leave out the line numbers that read adds.`
  if (text.includes(from.replaceAll('\n', '\r'))) return `${missing} Its lines end in a lone CR: send \\r for \\n.`

  const applied = to.trim().length > 8 ? text.indexOf(to) : -1
  const already = applied < 0 ? '' : ` new_string is already there, at ${lineList(text, [applied])}.`
  const nearest = nearestText(text, from)
  if (!nearest) return `${missing}${already || ' Look at the file again, and copy the text exactly.'}`
  return `${missing}${already} Whitespace counts. ${nearest}`
}
