import { clipped, spelledOut } from '../../lib/text.ts'

const LONGEST = 100

/** A name from outside, for a note from the harness. Unless it is one plain word, it is quoted, and so stays a name. */
export function asName(name: string): string {
  const short = clipped(name, LONGEST)
  return /^[\p{L}\p{M}\p{N}_./@+…-]+$/u.test(short) ? short : spelledOut(JSON.stringify(short))
}
