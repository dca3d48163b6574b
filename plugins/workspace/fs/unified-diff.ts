const MAX_LENGTH = 20_000
/** Beyond this many changed lines, finding the shortest diff takes too long. */
const MAX_EDITS = 1000

/** A bounded diff for people. `before` is undefined for a new file, and `after` for a deleted one. */
export async function unifiedDiff(
  name: string,
  before: string | undefined,
  after: string | undefined,
  movedTo = name,
): Promise<string> {
  const { structuredPatch, formatPatch, FILE_HEADERS_ONLY } = await import('diff')
  const oldName = before === undefined ? '/dev/null' : name
  const newName = after === undefined ? '/dev/null' : movedTo
  const options = { context: 3, maxEditLength: MAX_EDITS }
  const patch = structuredPatch(oldName, newName, before ?? '', after ?? '', undefined, undefined, options) ?? {
    oldFileName: oldName,
    newFileName: newName,
    oldHeader: undefined,
    newHeader: undefined,
    hunks: [oneHunk(splitLines(before ?? ''), splitLines(after ?? ''))],
  }
  const text = formatPatch(patch, FILE_HEADERS_ONLY)
  if (text.length <= MAX_LENGTH) return text
  const kept = text.slice(0, MAX_LENGTH).replace(/[\ud800-\udbff]$/, '')
  return `${kept}\n[${text.length - kept.length} more characters of this diff are not shown]\n`
}

const splitLines = (text: string): string[] => (text ? text.replace(/\n$/, '').split('\n') : [])

/** Replaces everything from the first line that differs to the last. */
function oneHunk(before: string[], after: string[]) {
  const shorter = Math.min(before.length, after.length)
  let head = 0
  while (head < shorter && before[head] === after[head]) head++
  let tail = 0
  while (head + tail < shorter && before.at(-1 - tail) === after.at(-1 - tail)) tail++
  const removed = before.slice(head, before.length - tail).map((line) => `-${line}`)
  const added = after.slice(head, after.length - tail).map((line) => `+${line}`)
  const lines = [...removed, ...added]
  return { oldStart: head + 1, oldLines: removed.length, newStart: head + 1, newLines: added.length, lines }
}
