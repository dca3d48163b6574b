import { definePlugin } from 'dsh'
import type { Access, Ask, ToolCall } from '../../core/tools/contract.ts'
import { explain } from './explain.ts'

const accessOf = (call: ToolCall): Access => call.tool.access?.(call.args) ?? {}

/** Asks before a command runs without a sandbox because none works, and explains what a sandbox blocked. */
export default definePlugin({
  name: 'confinement',
  inject: ['sandbox', 'policy'],
  apply(ctx) {
    const { sandbox, policy } = ctx
    const asked = new WeakSet<ToolCall>()
    const waived = new Set<ToolCall>()
    let warned = false

    async function question(call: ToolCall): Promise<Ask | undefined> {
      if (!sandbox.native || accessOf(call).command === undefined) return
      if (policy.boundary(call.agent).mode === 'danger-full-access') return
      const status = await sandbox.status()
      if (status.works) return
      const problem = `${status.reason} ${status.remedy}`
      if (!warned) ctx.logger.warn('No sandbox works, so commands need approval. %s', problem)
      warned = true
      asked.add(call)
      const reason = `no sandbox works (${problem}), so the command would run unconfined`
      return { kind: 'ask', reason, detail: { noSandbox: true, liftable: false, risk: 'unconfined' } }
    }

    // Outermost, so that no rule's or hook's allow takes the question away.
    ctx.on(
      'tools/pre-execute',
      async (call, next) => {
        const verdict = await next()
        const ask = verdict.kind !== 'deny' && (await question(call))
        if (!ask) return verdict
        if (verdict.kind !== 'ask') return { ...ask, args: verdict.args }
        const detail = { ...verdict.detail, ...ask.detail }
        return { ...verdict, reason: `${verdict.reason}, and ${ask.reason}`, detail }
      },
      { prepend: true },
    )

    ctx.on('tools/execute', (call, next) => {
      if (!asked.has(call)) return next()
      waived.add(call)
      return next().finally(() => waived.delete(call))
    })
    ctx.on('sandbox/waived', (agent, command) => {
      if ([...waived].some((call) => call.agent === agent && accessOf(call).command === command)) return true
    })

    ctx.on('tools/post-execute', async (call, next) => {
      const result = await next()
      const { command, escalate } = accessOf(call)
      // A program that made the call gets the output as it is.
      const forProgram = call.parent && !result.isError && call.parent.tool.name !== 'job'
      if (command === undefined || escalate?.to === 'full' || asked.has(call) || forProgram) return result
      const boundary = policy.boundary(call.agent)
      if (boundary.mode === 'danger-full-access') return result
      const network = boundary.network || Boolean(escalate)
      const notes = explain(result, { command, boundary, network, cwd: call.agent.cwd, home: ctx.kernel.dirs.home })
      const text = notes.map((note) => `\n[${note}]`).join('')
      return text ? { ...result, content: [...result.content, { type: 'text', text }] } : result
    })
  },
})
