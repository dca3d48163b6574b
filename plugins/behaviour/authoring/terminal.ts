// What `dsh plugin` prints.
import { relative } from 'node:path'
import { within } from '../../lib/paths.ts'
import { visible } from '../../lib/text.ts'

/** A row that was written by hand may have a password in its URL. */
export const withoutLogins = (text: string): string => text.replaceAll(/(?<=https?:\/\/)[^\s/]*@/g, '')

/** Names and errors come from plugins and files, and must not drive the terminal. */
export function print(text: string): void {
  process.stdout.write(`${visible(text)}\n`)
}

/** The path from `dir`, if it lies inside. */
export const inside = (path: string, dir: string): string | undefined =>
  within(dir, path) ? relative(dir, path) : undefined

export const shown = (path: string, cwd: string): string => inside(path, cwd) || path
