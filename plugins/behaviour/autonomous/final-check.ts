import { definePlugin } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { Ending } from '../../core/session/contract.ts'
import { textOf } from '../../core/session/transcript.ts'
import { endTurn } from '../guards/stop-turn.ts'
import { isWrittenCall } from '../guards/written-call.ts'
import { goalState } from '../planning/goal-state.ts'
import { HOW_TO_END, instruction, settle } from './answer.ts'
import { CHECK, checkState } from './check-state.ts'

/** One step to look, and one to answer. */
const FEWEST_STEPS = 2

/** How a turn ends whose check cannot go on. Undefined if there is no such check, or the work cannot count as done. */
function cutShort({ session, scope }: Agent, why: string): Ending | undefined {
  const { tools } = session.project(checkState)
  if (!tools) return
  const mayHaveChanged = [...tools].some((name) => !scope.get('tools')?.get(scope, name)?.readOnly)
  // A completed turn promises that the user's own command passes on the files as they now are.
  if (mayHaveChanged && session.project(goalState).verify) return
  const caution = mayHaveChanged ? '. It may have changed files since the answer was written' : ''
  return { status: 'completed', reason: `the final check was cut short: ${why.replace(/\.$/, '')}${caution}` }
}

/** Has the model check its result against the task, once, before a turn ends. The check never costs the answer. */
export default definePlugin({
  name: 'final-check',
  inject: ['ui'],
  apply(ctx) {
    ctx.on('agent/turn-stopping', (step) => {
      const { agent } = step
      const { session, scope } = agent
      const { asked, requests } = session.project(checkState)
      if (asked || !requests.length || session.header.parent) return
      if (session.state.inbox.some(({ kind }) => kind === 'steer')) return
      const budgets = scope.waterfall('guards/remaining', step, () => [])
      if (budgets.some(({ max, used, perStep }) => max - used < perStep * FEWEST_STEPS)) return
      agent.steer(ctx, { content: [{ type: 'text', text: instruction(requests) }], source: 'harness', topic: CHECK })
      ctx.ui.notify(agent, 'Checking the result against the task.')
      return { more: true }
    })

    ctx.on('agent/reply', ({ agent: { session } }, next) => {
      const reply = next()
      const { answer } = session.project(checkState)
      if (answer === undefined || reply.content.some(({ type }) => type === 'call')) return reply
      const said = textOf(reply.content, 'text', '')
      const tools = session.state.prefix?.tools.map(({ name }) => name) ?? []
      const unusable = reply.stop === 'refusal' || isWrittenCall(said, tools)
      const text = unusable ? answer : settle(answer, said)
      if (text === said) return reply
      const content = [...reply.content.filter(({ type }) => type !== 'text'), { type: 'text', text } as const]
      return { ...reply, content, ...(text === answer && { stop: 'end', refusal: undefined }) }
    })

    ctx.on('context/keep', async ({ session }, next) => {
      const own = { title: 'Final check', text: `You have answered, and are checking the result. ${HOW_TO_END}` }
      return [...(await next()), ...(session.project(checkState).answer === undefined ? [] : [own])]
    })

    // The work was finished before the check began, so neither a budget nor the provider may now make it unfinished.
    const outermost = { prepend: true }
    ctx.on('guards/ending', (agent, next) => {
      const ending = next()
      return cutShort(agent, ending.reason!) ?? ending
    })
    ctx.on(
      'agent/pre-step',
      async ({ agent }, next) => {
        const stop = await next()
        const ending = stop && stop.code === 'budget' && !agent.replaying && cutShort(agent, stop.stop)
        if (ending) endTurn(ctx, agent, ending)
        return stop
      },
      outermost,
    )
    ctx.on(
      'agent/request-error',
      async ({ agent }, error, next) => {
        const retry = await next()
        const ending = !retry && cutShort(agent, error.message)
        if (ending) endTurn(ctx, agent, ending)
        return retry
      },
      outermost,
    )
    ctx.on('agent/turn-pausing', ({ session }, status) => {
      const { answer, words } = session.project(checkState)
      // A turn's answer is its last reply.
      if (status === 'completed' && answer && words !== answer)
        session.append(ctx, 'assistant/message', { content: [{ type: 'text', text: answer }], stop: 'end' })
    })
  },
})
