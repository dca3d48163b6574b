// Asks plugins what they show. One that fails is named once, and costs only its own part.
import { Registry, type Context, type JsonObject } from 'dsh'
import type { Agent } from '../agent/contract.ts'
import type { LogEvent, LogEvents } from '../session/contract.ts'
import { textOf } from '../session/transcript.ts'
import { checkArguments } from '../../lib/parameters.ts'
import type { Card, Display, Shown, Viewed } from './contract.ts'
import { redacted } from './redacted.ts'
import { checked, type Shapes } from './shapes.ts'

type Asked = Registry<(agent: Viewed) => unknown>

/** Front ends follow this one, and not the subagents below it. */
export function topmost(agent: Agent): Agent {
  const { parent: id } = agent.session.header
  const parent = id && agent.scope.get('agents')?.get(id)
  return parent ? topmost(parent) : agent
}

function argsOf({ session: { events } }: Viewed, { seq, data }: LogEvent<'tool/result'>): JsonObject | undefined {
  for (let index = seq - 2; index >= 0; index--) {
    const event = events[index]
    if (event?.type !== 'assistant/message') continue
    const block = event.data.content.find((one) => one.type === 'call' && one.id === data.id)
    return block?.type === 'call' ? block.args : undefined
  }
}

export class Contributions {
  readonly statuses: Asked = new Registry('status')
  readonly panels: Asked = new Registry('panel')
  readonly modes: Asked = new Registry('mode')
  readonly presenters = new Registry<(data: never, agent: Viewed) => unknown>('presenter')
  readonly warned = new Set<string>()

  constructor(private readonly ctx: Context) {}

  display(agent: Viewed): Display {
    const all = <K extends keyof Shapes>(noun: string, registry: Asked, shape: K): (Shapes[K] & { name: string })[] =>
      registry.list(agent.scope).flatMap(({ name, by, value }) => {
        const given = this.attempt(`the ${noun} "${name}" of "${by}"`, shape, () => value(agent))
        return given ? { ...given, name } : []
      })
    return redacted(agent, {
      statuses: all('status', this.statuses, 'line'),
      panels: all('panel', this.panels, 'panel'),
      modes: all('mode', this.modes, 'mode'),
    })
  }

  show(agent: Viewed, event: LogEvent): Shown | undefined {
    const { scope } = agent
    const { type, data } = event
    const blocks = type === 'assistant/message' ? data.content.filter((block) => block.type === 'call') : []
    const calls: { id: string; name: string; args?: JsonObject; title?: string }[] =
      type === 'code/call' ? [data] : blocks
    const tools = scope.get('tools')
    if (calls.length && tools) {
      const labels = calls.map(({ id, name, args = {}, title }) => [
        id,
        { ...tools.label(scope, name, args), ...(title && { title }) },
      ])
      return { calls: Object.fromEntries(labels) }
    }
    const card = type === 'tool/result' ? this.resultCard(agent, event) : this.noteOf(agent, event)
    return card && { card }
  }

  cardOf(agent: Viewed, args: JsonObject | undefined, result: LogEvents['tool/result']): Card | undefined {
    const tools = agent.scope.get('tools')
    const tool = tools?.get(agent.scope, result.name)
    if (!tool?.present || !args || result.isError) return
    // An older version of the tool may have taken other arguments.
    const valid = checkArguments(this.ctx.kernel, tool, args)
    if ('problem' in valid) return
    const by = tools?.specs(agent.scope).find(({ name }) => name === tool.name)?.by
    const present = (): unknown => tool.present!(valid.value, { ...result, text: textOf(result.content) })
    return this.attempt(`the card of the tool "${tool.name}" of "${by}"`, 'card', present)
  }

  private resultCard(agent: Viewed, event: LogEvent<'tool/result'>): Card | undefined {
    const { card: logged, meta } = event.data
    const asked = logged ? undefined : this.cardOf(agent, argsOf(agent, event), event.data)
    const card = asked ? redacted(agent, asked) : this.attempt(`the card of event ${event.seq}`, 'card', () => logged)
    // Programs read `meta.diff`, so a card need not log it a second time.
    return typeof meta?.diff === 'string' && meta.diff.includes('\n@@') ? { diff: meta.diff, ...card } : card
  }

  private noteOf(agent: Viewed, { type, data, by }: LogEvent): Card | undefined {
    if (type === 'ui/note') return this.attempt(`a note of "${by}"`, 'card', () => data)
    const found = this.presenters.get(agent.scope, type)
    const card = found && this.attempt(`"${type}" of "${found.by}"`, 'card', () => found.value(data as never, agent))
    return card && redacted(agent, card)
  }

  private attempt<K extends keyof Shapes>(what: string, shape: K, get: () => unknown): Shapes[K] | undefined {
    try {
      const given = get()
      return given ? checked(this.ctx.kernel, shape, given) : undefined
    } catch (error) {
      if (!this.warned.has(what)) this.ctx.logger.warn('%s is not shown: %s', what, this.ctx.kernel.explain(error))
      this.warned.add(what)
    }
  }
}
