// A compaction that costs no request: it keeps the model's own words and calls, and drops the tools' output.
// dsh chooses what is replaced, and adds the user's messages, the files touched and the todo list.
import { definePlugin, Schema, type Message } from 'dsh'

function linesOf(message: Message): string[] {
  if (message.role === 'tool') return message.isError ? [`That call of ${message.name} failed.`] : []
  // An earlier summary is a message from the harness. Without this, the second compaction would lose the first.
  const earlier = (text: string): string[] => /<summary>\n(.*)\n<\/summary>/s.exec(text)?.[1]?.split('\n') ?? []
  return message.content.flatMap((block) => {
    if (block.type === 'call') return `Called ${block.name} ${JSON.stringify(block.args).slice(0, 120)}`
    if (block.type !== 'text') return []
    if (message.role === 'assistant') return `Said: ${block.text.replaceAll(/\s+/g, ' ').slice(0, 300)}`
    return message.source === 'harness' ? earlier(block.text) : []
  })
}

export default definePlugin({
  name: 'quick-compaction',
  Config: Schema.object({
    lines: Schema.natural().min(1).default(100).description('How many of the newest are kept.'),
  }),
  apply(ctx, { lines }) {
    ctx.on('context/summarise', (_, messages, { focus }) => {
      // `/compact the API` needs judgement, so that is left to the model.
      if (!focus) return messages.flatMap(linesOf).slice(-lines).join('\n')
    })
  },
})
