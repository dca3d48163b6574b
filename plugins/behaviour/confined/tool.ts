// A confined plugin's tool. It is never `readOnly` and declares no `access`, whatever the plugin says of it.
import { DshError, Schema, type Dispose, type Json, type JsonObject } from 'dsh'
import { fieldsOf } from '../../lib/json.ts'
import type { ToolCall, ToolOutput } from '../../core/tools/contract.ts'
import type { Card } from '../../core/ui/card.ts'
import type { Confined } from './confined.ts'
import { callData } from './listeners.ts'
import type { Entry } from './protocol.ts'
import { cardFrom, resultFrom, valid } from './stamp.ts'

const DEFAULT_SECONDS = 120
const MOST_SECONDS = 3600
const LABEL_SECONDS = 30
const MOST_REMEMBERED = 200

const Spec = Schema.object({
  description: Schema.string().max(16_000).default(''),
  schema: Schema.dict(Schema.any<Json>()),
  timeout: Schema.number().min(0),
  kind: Schema.union(['read', 'edit', 'search', 'execute', 'fetch', 'think', 'switch_mode']),
  direct: Schema.boolean(),
  summarises: Schema.boolean(),
})

/** Answers that the host will ask for without waiting. */
class Recent<T> extends Map<string, T> {
  override set(key: string, value: T): this {
    if (this.size >= MOST_REMEMBERED) this.delete(this.keys().next().value!)
    return super.set(key, value)
  }
}

export function registerTool(plugin: Confined, { key, name, spec }: Entry): Dispose {
  const { ctx, agent } = plugin
  const { description, schema, timeout, kind, direct, summarises } = valid(ctx.kernel, Spec, spec)
  const lower = name.toLowerCase()
  const taken = ctx.tools.specs(agent.scope).find((one) => one.name.toLowerCase() === lower)
  if (/^(extension_|mcp__)/.test(lower)) throw plugin.refusal(`take the tool name "${name}", which is reserved`)
  if (taken) throw plugin.refusal(`take the name of the tool "${taken.name}"`)
  const summaries = new Recent<string>()
  const cards = new Recent<Card>()

  async function execute(_: JsonObject, call: ToolCall): Promise<ToolOutput> {
    try {
      const options = { call, signal: call.signal }
      const { result, card } = fieldsOf(await plugin.request('tool', { key, call: callData(call) }, options))
      const output = resultFrom(plugin, result)
      try {
        if (card) cards.set(call.id, cardFrom(ctx.kernel, card))
      } catch (error) {
        plugin.report(`gave a card for ${name} that is not shown`, DshError.describe(error))
      }
      return output
    } catch (error) {
      const code = error instanceof DshError ? error.code : 'tool-error'
      const content = code === 'plugin-ended' ? `T${plugin.explain(error).slice(1)}.\n` : DshError.describe(error)
      return { content, isError: true, code }
    }
  }

  const stops = [
    ctx.tools.register({
      name,
      description,
      // The plugin's process checks the arguments: a schema's pattern can take any time to match.
      parameters: Schema.any<JsonObject>(),
      outside: { schema, problem: () => undefined },
      timeout: Math.min(timeout === undefined ? DEFAULT_SECONDS : timeout || MOST_SECONDS, MOST_SECONDS),
      kind,
      direct,
      summary(args) {
        const text = JSON.stringify(args)
        return summaries.get(text) ?? (text === '{}' ? '' : text)
      },
      present: (_, result) => cards.get(String(fieldsOf(result).id)),
      execute,
    }),
  ]
  if (summarises) {
    // A front end labels a call as soon as the reply is logged.
    const stop = ctx.on('model/stream', async ({ purpose }, { signal }, next) => {
      const reply = await next()
      for (const block of purpose ? [] : reply.content) {
        if (block.type !== 'call' || block.name !== name) continue
        const asking = plugin.request('summary', { key, args: block.args }, { seconds: LABEL_SECONDS, signal })
        const summary = await asking.catch(() => undefined)
        if (typeof summary === 'string') summaries.set(JSON.stringify(block.args), summary.slice(0, 1000))
      }
      return reply
    })
    stops.push(stop)
  }
  return async () => void (await Promise.all(stops.map((stop) => stop())))
}
