import { definePlugin, Schema } from 'dsh'
import type { Projection } from '../../core/session/contract.ts'
import { counted, dollars } from '../../lib/text.ts'
import type { Budget } from '../guards/contract.ts'

const TOPIC = 'budget-notice'
const ADVICE =
  'The turn is stopped when nothing is left. Finish what matters most, leave the files in a working state, and give your answer in time, saying what is not done.'

const told: Projection<boolean> = {
  init: () => false,
  apply: (was, { type, data }) => type !== 'turn/start' && (was || (type === 'inbox/add' && data.topic === TOPIC)),
}

function describe({ unit, max, used }: Budget): string {
  if (unit === 'dollars') return `${dollars(max - used)} of ${dollars(max)}`
  return `${Math.floor(max - used)} of ${counted(max, unit.slice(0, -1))}`
}

/** Tells the model, once in a turn, that a budget is running out. */
export default definePlugin({
  name: 'budget-notice',
  Config: Schema.object({
    share: Schema.number().min(0).max(1).default(0.2).description('The notice comes when this share is left.'),
    steps: Schema.natural().default(3).description('Or when what is left pays for only this many steps.'),
  }),
  apply(ctx, { share, steps }) {
    ctx.on('agent/pre-step', async (step, next) => {
      const { agent } = step
      const stop = await next()
      if (stop || agent.session.project(told)) return stop
      const budgets = agent.scope.waterfall('guards/remaining', step, () => [])
      const low = budgets.filter(
        ({ max, used, perStep }) => used < max && max - used <= Math.max(max * share, perStep * steps),
      )
      if (!low.length) return
      const text = `Your budget is running out. Left: ${low.map(describe).join(', ')}. ${ADVICE}`
      agent.inject(ctx, { content: [{ type: 'text', text }], source: 'harness', topic: TOPIC })
    })
  },
})
