// A confined plugin's requests to the session's model.
import { DshError, Schema, type Infer } from 'dsh'
import { rootAgent } from '../../core/agent/ancestry.ts'
import type { Message, Reply, Route } from '../../core/model/contract.ts'
import { sideRequest } from '../../core/model/side-request.ts'
import { addUsage, NO_USAGE, usageOf } from '../../core/session/usage.ts'
import { redacted } from '../../core/ui/redacted.ts'
import type { Confined } from './confined.ts'

export const ModelCall = Schema.object({
  model: Schema.string().max(200),
  maxOutput: Schema.natural().min(1),
  system: Schema.string().default(''),
  messages: Schema.array(
    Schema.object({ role: Schema.union(['user', 'assistant']).required(), text: Schema.string().required() }),
  ).min(1),
})

export async function routeFor(plugin: Confined, model: string | undefined): Promise<Route> {
  const { ctx, agent } = plugin
  const route = await ctx.models.resolve(agent.scope, agent.session.state.settings)
  if (model !== undefined && model !== route.model)
    throw plugin.refusal(`use any model but the session's, ${route.model}`)
  return route
}

export async function askModel(plugin: Confined, asked: Infer<typeof ModelCall>, signal: AbortSignal): Promise<Reply> {
  const { ctx, agent, name } = plugin
  const own = await routeFor(plugin, asked.model)
  const route = { ...own, maxOutput: Math.min(own.maxOutput, asked.maxOutput ?? Infinity) }
  // What is spent between turns counts against the last one's budget.
  const { events, state } = rootAgent(ctx, agent).session
  const spent = events.slice(state.turn?.seq ?? 0).reduce((sum, event) => addUsage(sum, usageOf(event)), NO_USAGE)
  const refused = await agent.scope.serial('guards/budget', spent, route)
  if (refused) throw new DshError('budget', `the model was not asked: ${refused.stop}`)

  const { system, messages } = redacted(agent, asked)
  const sent = messages.map(({ role, text }, index): Message => {
    const shared = { seq: index + 1, content: [{ type: 'text', text }] } as const
    return role === 'user' ? { role, ...shared, source: 'harness' } : { role, ...shared, model: '', api: '' }
  })
  const request = {
    route,
    system,
    tools: [],
    messages: sent,
    prefixSeq: 0,
    purpose: `plugin ${encodeURIComponent(name)}`,
  }
  return sideRequest(ctx, agent, request, { signal })
}
