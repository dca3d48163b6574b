import { Schema, type Context, type Json } from 'dsh'
import type { Mounts } from './mounts.ts'
import { rowId } from './state.ts'

const step = Schema.object({ tool: Schema.string(), args: Schema.dict(Schema.any<Json>()), prompt: Schema.string() })

export function registerTest(ctx: Context<'tools'>, mounts: Mounts): void {
  ctx.on('confined/replaced', ({ scope }, row) => row === rowId(mounts.testing.get(scope) ?? '') || undefined)
  ctx.tools.register({
    name: 'extension_test',
    description:
      "Try an extension's newest version in a scratch session. Each step is a tool call, a prompt or a /command.",
    parameters: Schema.object({
      name: Schema.string().required(),
      steps: Schema.array(step).max(20),
      write: Schema.boolean().default(false).description('Let it change files'),
    }),
    summary: ({ name }) => name,
    execute: async (args, call) => (await import('./run-test.ts')).runTest(ctx, mounts, args, call),
  })
}
