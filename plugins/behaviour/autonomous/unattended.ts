import { definePlugin } from 'dsh'
import { mayAsk } from '../../safety/permission/answers.ts'

const ALONE =
  'Nobody is there to answer a question or to approve a request. Where the task is unclear, make the safest reasonable choice, go on, and say what you assumed.'

/** While nobody can answer, tells the model so and does not offer it `ask_user`. */
export default definePlugin({
  name: 'unattended',
  inject: ['prompt', 'policy'],
  apply(ctx) {
    ctx.prompt.add({ name: 'unattended', text: async (agent) => ((await mayAsk(ctx, { agent })) ? '' : ALONE) })
    ctx.on(
      'agent/request',
      async (step, next) => {
        const plan = await next()
        if (await mayAsk(ctx, step)) return plan
        return { ...plan, tools: plan.tools.filter(({ name }) => name !== 'ask_user') }
      },
      { prepend: true },
    )
  },
})
