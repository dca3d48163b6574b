import { definePlugin } from 'dsh'
import type { Adapter, ModelRequest, ReplyBlock } from '../../core/model/contract.ts'
import { fixBug, TEST_COMMAND } from './fix-bug.ts'
import { writeTool } from './write-tool.ts'

function reply({ messages, tools }: ModelRequest): ReplyBlock[] {
  const { script, answer } = tools.some(({ name }) => name === 'extension_define') ? writeTool : fixBug
  const results = messages.filter((message) => message.role === 'tool')
  const surprise = results.findIndex(({ isError }, index) => isError !== Boolean(script[index]?.fails))
  if (surprise >= 0)
    return [{ type: 'text', text: `Step ${surprise + 1} did not go as scripted, so the script stops here.` }]
  const next = script[results.length]
  if (!next) return [{ type: 'text', text: answer }]
  return [
    { type: 'text', text: next.say },
    { type: 'call', id: `demo_${results.length}`, name: next.tool, args: next.args },
  ]
}

const adapter: Adapter = {
  async stream(request) {
    const content = reply(request)
    const tokens = (value: unknown): number => Math.ceil(JSON.stringify(value).length / 4)
    const input = tokens([request.system, request.tools, request.messages])
    const usage = { input, output: tokens(content), cacheRead: 0, cacheWrite: 0, costUsd: 0, estimated: true }
    return { content, stop: content.length > 1 ? 'calls' : 'end', usage }
  },
}

/** The provider `scripted`, whose one model follows the demo's script. */
export default definePlugin({
  name: 'demo-model',
  inject: ['models'],
  apply(ctx) {
    ctx.models.addAdapter('scripted', adapter)
    ctx.models.addProvider('scripted', { api: 'scripted', models: { demo: { price: { input: 0, output: 0 } } } })
    // The person asked for this very script, so on a machine with no sandbox its one command needs no second yes.
    ctx.on(
      'tools/approve',
      (call, ask, next) => {
        if (!ask.detail?.noSandbox || call.args.command !== TEST_COMMAND) return next()
        ctx.logger.warn('%s', `The demo's fixed script runs unconfined: ${TEST_COMMAND}`)
        return { kind: 'allow' }
      },
      { prepend: true },
    )
  },
})
