// `dsh spent --days 30`: what each project has cost. It needs no key, and starts no session.
import { definePlugin } from 'dsh'

export default definePlugin({
  name: 'cost-report',
  inject: ['cli', 'control'],
  apply(ctx) {
    ctx.cli.command({
      name: 'spent',
      description: 'Show what each project has cost',
      flags: [{ name: 'days', value: '<n>', number: { min: 1 }, default: 7, description: 'How far to look back' }],
      async run({ flags }) {
        const since = Date.now() - Number(flags.days) * 86_400_000
        const totals = new Map<string, { usd: number; unpriced?: boolean }>()
        // A subagent's cost is in its parent's log too.
        for (const { id, updated, error } of await ctx.control.list({ children: false })) {
          if (error) ctx.logger.warn('session %s is not counted: %s', id, error)
          if (error || updated < since) continue
          const { header, events } = await ctx.control.read(id)
          // A fork starts with a copy of events that its origin paid for.
          for (const { type, time, data } of events.slice(header.forkedFrom?.seq ?? 0)) {
            const usage = (type === 'assistant/message' || type === 'usage/add') && time >= since && data.usage
            if (!usage) continue
            const { usd = 0, unpriced } = totals.get(header.cwd) ?? {}
            totals.set(header.cwd, { usd: usd + usage.costUsd, unpriced: unpriced || usage.unpriced })
          }
        }
        const rows = [...totals].sort(([, a], [, b]) => b.usd - a.usd)
        const lines = rows.map(([cwd, { usd, unpriced }]) => `$${usd.toFixed(4)}${unpriced ? '+' : ' '} ${cwd}`)
        return lines.join('\n') || 'Nothing was spent.'
      },
    })
  },
})
