// Naming files to the model, without those that a policy hides.
import { basename, dirname, join } from 'node:path/posix'
import { DshError, type Context } from 'dsh'
import { compileGlob } from '../../lib/glob.ts'
import { quotedIfOdd } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { FileInfo } from './contract.ts'

/** The most text in a page or a list of results. It is below the default spill limit. */
export const PAGE_BYTES = 32_000
/** The most results for a call with a parent, whose reader is a program. */
const PROGRAM_RESULTS = 10_000

export async function isHidden(agent: Agent, path: string): Promise<boolean> {
  return (await agent.scope.serial('fs/hide', agent, path)) === true
}

/** Finds something that must exist. If it does not, the error suggests a near name. */
export async function locate(ctx: Context<'fs'>, call: ToolCall, name: string): Promise<FileInfo & { path: string }> {
  const [{ fs }, { agent }] = [ctx, call]
  const path = await fs.realpath(agent, name, call)
  const info = await fs.stat(agent, path)
  if (!info) throw new DshError('not-found', await describeMissing(ctx, agent, name, path))
  return { ...info, path }
}

export async function describeMissing(ctx: Context<'fs'>, agent: Agent, name: string, path: string): Promise<string> {
  const { fs, kernel } = ctx
  const alike = await (await import('./look-alike-names.ts')).describeLookAlikes(fs, agent, path)
  if (alike) return `${name} does not exist, but ${alike}.`
  let missing = path
  while (dirname(missing) !== missing && !(await fs.stat(agent, dirname(missing)))) missing = dirname(missing)
  const entries = await fs.list(agent, dirname(missing)).catch(() => [])
  const names: string[] = []
  for (const entry of entries.slice(0, 2000)) {
    if (!(await isHidden(agent, join(dirname(missing), entry.name)))) names.push(entry.name)
  }
  const suggestion = kernel.suggest(basename(missing), names)
  const folder = missing === path ? '' : ` (there is no folder "${basename(missing)}")`
  return `${name} does not exist${folder}${suggestion || '.'}`
}

/** Matches paths relative to the folder searched. A pattern with no slash matches a file's name at any depth. */
export function matcherOf(pattern: string): (path: string) => boolean {
  return compileGlob(pattern.includes('/') ? pattern.replace(/^(\.\/)+/, '').replace(/\/$/, '/**') : `**/${pattern}`)
}

/** Returns a function that writes paths from the workspace where it can, and each on one line. */
export async function pathWriter(ctx: Context<'fs'>, agent: Agent): Promise<(path: string) => string> {
  const root = join(await ctx.fs.realpath(agent, '.'), '/')
  return (path) => quotedIfOdd(path.startsWith(root) ? path.slice(root.length) : path)
}

/** Takes results until there are enough, and says so if more were left. */
export async function bounded(call: ToolCall, results: AsyncIterable<string>, most: number): Promise<string> {
  const lines: string[] = []
  let bytes = 0
  try {
    for await (const line of results) {
      bytes += Buffer.byteLength(line) + 1
      // A program would take a part for the whole.
      if (call.parent && lines.length === PROGRAM_RESULTS) {
        throw new DshError('too-large', `There are over ${PROGRAM_RESULTS} results. Narrow the pattern or path.`)
      }
      if (!call.parent && (lines.length === most || bytes > PAGE_BYTES)) {
        return `${lines.join('\n')}\n[These are the first ${lines.length}. Narrow the pattern or path for the rest.]`
      }
      lines.push(line)
    }
  } catch (error) {
    if (!call.signal.aborted || !lines.length) throw error
    lines.push('[The search was stopped before it finished.]')
  }
  return lines.join('\n') || (call.parent ? '' : 'No matches. Ignored files are searched only when path names them.')
}
