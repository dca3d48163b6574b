import { DshError, type Context } from 'dsh'
import type { TextFile } from '../../lib/text-file.ts'
import type { Tool, ToolCall } from '../../core/tools/contract.ts'
import type { Revision } from '../documents/contract.ts'
import { markSeen, type Knowledge } from './seen.ts'
import type { Snapshot } from './snapshot.ts'
import { unifiedDiff } from './unified-diff.ts'

/** A change that has been worked out, and not yet made. */
export interface Change extends Snapshot {
  bytes: Buffer
  /** Absent for a new file. */
  before?: string
  after: string
  /** What the model is told once it is made. */
  report: string
  /** Of the old file. If that is `stale`, making this change does not count as reading it. */
  knowledge?: Knowledge
}

export function creation(path: string, name: string, text: string): Change {
  return { path, bytes: Buffer.from(text), after: text, report: `Created ${name}.` }
}

/** Applies `change` to what `read` shows of a file, which for a notebook is not its text. */
export async function editAsShown<T extends { after: string }>(
  { agent, parent }: ToolCall,
  { path, name }: { path: string; name: string },
  { bytes, text }: TextFile,
  change: (text: string) => T,
): Promise<T & Revision> {
  const format = await agent.scope.serial('fs/format', path, bytes)
  return (format && format.edit?.(text, change, { name, program: Boolean(parent) })) || change(text)
}

/** How often a change is worked out again, when another writer gets in first. */
export const ATTEMPTS = 8

/** The parts that `write` and `edit` share, so that what is previewed is what is done. */
export function changing<A extends { path: string }>(
  ctx: Context<'fs'>,
  plan: (args: A, call: ToolCall) => Promise<Change>,
): Pick<Tool<A>, 'access' | 'kind' | 'locations' | 'summary' | 'preview' | 'execute'> {
  return {
    // An error message or a diff can show what the file holds.
    access: ({ path }) => ({ read: [path], write: [path] }),
    kind: 'edit',
    locations: ({ path }) => [{ path }],
    summary: ({ path }) => path,
    async preview(args, call) {
      const { before, after } = await plan(args, call)
      return unifiedDiff(args.path, before, after)
    },
    async execute(args, call) {
      for (let attempt = 1; ; attempt++) {
        const { path, old, bytes, before, after, report, knowledge } = await plan(args, call)
        const diff = await unifiedDiff(args.path, before?.toWellFormed(), after.toWellFormed())
        call.signal.throwIfAborted()
        try {
          if (!old?.bytes.equals(bytes)) await ctx.fs.write(call.agent, path, bytes, old?.version ?? null)
        } catch (error) {
          if (error instanceof DshError && error.code === 'changed' && attempt < ATTEMPTS) continue
          throw error
        }
        const seen = knowledge?.state === 'stale' ? {} : markSeen(ctx, call, path, bytes, knowledge)
        const encoding = knowledge?.encoding?.name ?? 'UTF-8'
        return { content: encoding === 'UTF-8' ? report : `${report} It is ${encoding}.`, meta: { diff, ...seen } }
      }
    },
  }
}
