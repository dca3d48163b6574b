// Expands `#name` in a prompt to a snippet that you saved in this project with `/snippet name text`.
import { definePlugin } from 'dsh'

export default definePlugin({
  name: 'prompt-expander',
  inject: ['commands', 'storage'],
  apply(ctx) {
    const snippets = ctx.storage.open<Record<string, string>>({ name: 'snippets', scope: 'project', initial: {} })

    ctx.commands.register({
      name: 'snippet',
      description: 'Save a snippet, or list them',
      hint: '[name text]',
      async run(args) {
        const [, name, text] = /^([\w-]+)\s+(.+)$/s.exec(args) ?? []
        const all = name && text ? await snippets.update((old) => ({ ...old, [name]: text })) : snippets.get()
        const lines = Object.entries(all).map(([key, value]) => `#${key}  ${value}`)
        return lines.join('\n') || 'There are none. Save one with: /snippet name text'
      },
    })

    ctx.on('agent/input', (_, { content }) => {
      const saved = new Map(Object.entries(snippets.get()))
      const expand = (text: string): string =>
        text.replaceAll(/(?<!\S)#([\w-]+)/g, (tag, name) => saved.get(name) ?? tag)
      return {
        content: content.map((block) => (block.type === 'text' ? { ...block, text: expand(block.text) } : block)),
      }
    })
  },
})
