import { definePlugin, DshError, Schema } from 'dsh'
import type { Stop } from '../../core/agent/contract.ts'
import type { Usage } from '../../core/model/contract.ts'
import { lastUsage } from './last-usage.ts'

/** Stops a turn once it has spent its budget. */
export default definePlugin({
  name: 'guard-cost',
  Config: Schema.object({ max: Schema.number().min(0).description('US dollars in one turn.') }),
  apply(ctx, { max }) {
    if (max === undefined) return
    const check = ({ costUsd }: Usage): Stop | undefined =>
      costUsd < max
        ? undefined
        : { stop: `spent $${Number(costUsd.toFixed(4))} of a budget of $${max}`, code: 'budget' }
    ctx.on('agent/pre-step', ({ usage }, next) => check(usage) ?? next())
    ctx.on('guards/budget', (usage, { model, price }) =>
      price ? check(usage) : { stop: `there is a dollar budget, and ${model} has no known price`, code: 'budget' },
    )
    ctx.on('guards/remaining', ({ agent, usage }, next) => [
      ...next(),
      { unit: 'dollars', max, used: usage.costUsd, perStep: agent.session.project(lastUsage).costUsd },
    ])
    // Outermost, so that it also sees a fallback model.
    ctx.on(
      'agent/request',
      async (_, next) => {
        const plan = await next()
        if (plan.route.price) return plan
        const remedy = 'give it a price under "providers" in dsh.yaml, or use --max-tokens'
        throw new DshError(
          'config',
          `a dollar budget cannot be enforced, because ${plan.route.model} has no known price; ${remedy}`,
        )
      },
      { prepend: true },
    )
  },
})
