// Errors as a server gives them, and which of them are the same from one version of a file to the next.
import { diffArrays } from 'diff'
import type { Json } from 'dsh'
import { fieldsOf } from '../../lib/json.ts'
import type { Agent } from '../../core/agent/contract.ts'

export interface Problem {
  /** Both start at 0. */
  readonly line: number
  readonly column: number
  readonly code: string
  readonly message: string
  /** The line's text. */
  readonly source: string
  /** An edit added it. */
  added?: boolean
  /** Whose edit, until that agent has been told. */
  untold?: Agent
}

/** What was wrong with a file that had these lines. */
export type Checked = { readonly lines: readonly string[]; readonly problems: readonly Problem[] }

const MOST_PROBLEMS = 2000
const MESSAGE_CHARACTERS = 4000
const DIFF_MS = 100

export const linesOf = (text: string): string[] => text.split(/\r\n|\r|\n/)

export const natural = (value: Json | undefined): number =>
  Number.isSafeInteger(value) ? Math.max(0, Number(value)) : 0

/** The errors among the protocol's diagnostics. One with no severity counts as an error. */
export function checked(text: string, diagnostics: readonly Json[]): Checked {
  const lines = linesOf(text)
  const errors = diagnostics
    .map(fieldsOf)
    .filter(({ severity, message }) => (severity ?? 1) === 1 && typeof message === 'string')
  const problems = errors.slice(0, MOST_PROBLEMS).map(({ range, code, message }): Problem => {
    const start = fieldsOf(fieldsOf(range).start)
    const line = natural(start.line)
    return {
      line,
      column: natural(start.character),
      code: typeof code === 'string' || typeof code === 'number' ? String(code).slice(0, 100) : '',
      message: String(message).slice(0, MESSAGE_CHARACTERS),
      source: lines[line]?.trim() ?? '',
    }
  })
  return { lines, problems }
}

/** For each old line, the new lines that stand in its place. Both ends count. */
type Place = { first: number; last: number; kept: boolean }

function placesOf(before: readonly string[], after: readonly string[]): Place[] {
  const parts = diffArrays([...before], [...after], { timeout: DIFF_MS })
  if (!parts) return before.map(() => ({ first: 0, last: after.length, kept: false }))
  const places: Place[] = []
  let line = 0
  parts.forEach(({ added, removed, count }, at) => {
    const replacing = parts[at + 1]?.added ? parts[at + 1]!.count : 0
    for (let n = 0; n < count && !added; n++) {
      if (removed) places.push({ first: line, last: line + replacing - 1, kept: false })
      else places.push({ first: line + n, last: line + n, kept: true })
    }
    if (!removed) line += count
  })
  return places
}

/**
 * Pairs each error with the one that it was before, if any. `masked` are older ones, which another error may have kept
 * the server from seeing.
 */
export function pair(before: Checked, after: Checked, masked: readonly Problem[]): Map<Problem, Problem> {
  const pairs = new Map<Problem, Problem>()
  if (!after.problems.length || !(before.problems.length + masked.length)) return pairs
  const places = placesOf(before.lines, after.lines)
  const taken = new Set<Problem>()
  function match(candidates: readonly Problem[], same: (old: Problem, now: Problem) => boolean): void {
    const left = new Set(candidates.filter((old) => !taken.has(old)))
    for (const now of after.problems) {
      if (pairs.has(now)) continue
      for (const old of left) {
        if (old.code !== now.code || !same(old, now)) continue
        pairs.set(now, old)
        taken.add(old)
        left.delete(old)
        break
      }
    }
  }
  const inPlace = (old: Problem, { line }: Problem): boolean => {
    const { first = line, last = line } = places[old.line] ?? {}
    return first <= line && line <= last
  }
  const unmoved = (old: Problem, now: Problem): boolean => Boolean(places[old.line]?.kept) && inPlace(old, now)
  const sameText = (old: Problem, now: Problem): boolean => old.message === now.message && old.source === now.source
  match(before.problems, (old, now) => old.message === now.message && unmoved(old, now))
  match(before.problems, sameText)
  match(before.problems, (old, now) => old.message === now.message && inPlace(old, now))
  // A message may spell out a type or a line number that the edit has changed.
  match(before.problems, (old, now) => old.code !== '' && old.column === now.column && unmoved(old, now))
  match(masked, sameText)
  return pairs
}
