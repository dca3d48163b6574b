import { definePlugin, type Context, type JsonObject } from 'dsh'
import type { Agent } from '../agent/contract.ts'
import type { CallBlock } from '../model/contract.ts'
import { correctArguments } from './correct-arguments.ts'
import { checkArguments, shownSchema } from '../../lib/parameters.ts'
import { toolMeant } from './spellings.ts'

function correct(ctx: Context<'tools'>, { scope, session }: Agent, call: CallBlock): CallBlock {
  const { tools, kernel } = ctx
  let tool = tools.get(scope, call.name)
  // Most harnesses count a timeout in milliseconds, so under their name for the tool its meaning is not certain.
  if (!tool && !('timeout' in call.args)) {
    const name = toolMeant(
      call.name,
      tools.specs(scope).map((spec) => spec.name),
    )
    tool = name ? tools.get(scope, name) : undefined
  }
  if (!tool) return call

  const { name, parameters, outside } = tool
  const offered = session.state.prefix?.tools.find((spec) => spec.name === name)?.parameters
  const schema = outside?.schema ?? offered ?? (shownSchema(kernel, tool) as JsonObject)
  const { args, changes: own } = tool.correct?.(call.args) ?? { args: call.args, changes: [] }
  const corrected = correctArguments(schema, args, !outside && typeof parameters === 'function')
  // A tool may take more than its schema shows, and arguments that it takes are never changed.
  const applies =
    corrected.changes.length && ('problem' in checkArguments(kernel, tool, args) || outside?.problem(args))
  const changes = [
    ...(name === call.name ? [] : [`${name} was called ${call.name}`]),
    ...own,
    ...(applies ? corrected.changes : []),
  ]
  if (!changes.length) return call
  session.append(ctx, 'tools/correct', { id: call.id, changes })
  return { ...call, name, args: applies ? corrected.args : args }
}

/** Corrects a call's name and arguments, where the meaning is certain, before anything else sees the call. */
export default definePlugin({
  name: 'correct-calls',
  inject: ['tools'],
  apply(ctx) {
    // Before the reply is logged, so that hooks, rules, approvals, front ends and replays all read the call that runs.
    ctx.on('agent/reply', ({ agent }, next) => {
      const reply = next()
      const content = reply.content.map((block) =>
        block.type === 'call' && !block.invalid ? correct(ctx, agent, block) : block,
      )
      return { ...reply, content }
    })
  },
})
