import { definePlugin, Schema } from 'dsh'
import type { Stop } from '../../core/agent/contract.ts'
import type { Usage } from '../../core/model/contract.ts'
import { totalTokens } from '../../core/session/usage.ts'
import { lastUsage } from './last-usage.ts'

/** Stops a turn once it has used its tokens. */
export default definePlugin({
  name: 'guard-tokens',
  Config: Schema.object({ max: Schema.natural().min(1).description('Tokens in one turn, in and out, cached too.') }),
  apply(ctx, { max }) {
    if (max === undefined) return
    const check = (usage: Usage): Stop | undefined => {
      const used = totalTokens(usage)
      return used < max ? undefined : { stop: `used ${used} tokens of a budget of ${max}`, code: 'budget' }
    }
    ctx.on('agent/pre-step', ({ usage }, next) => check(usage) ?? next())
    ctx.on('guards/budget', check)
    ctx.on('guards/remaining', ({ agent, usage }, next) => [
      ...next(),
      { unit: 'tokens', max, used: totalTokens(usage), perStep: totalTokens(agent.session.project(lastUsage)) },
    ])
  },
})
