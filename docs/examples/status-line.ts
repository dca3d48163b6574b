// A status line: how many calls the session has made, and how many failed. Ctrl-T hides it, in later sessions too.
import { definePlugin, type Projection } from 'dsh'

const calls: Projection<{ all: number; failed: number }> = {
  init: () => ({ all: 0, failed: 0 }),
  apply(count, { type, data }) {
    if (type !== 'tool/result') return
    count.all++
    if (data.isError) count.failed++
  },
}

export default definePlugin({
  name: 'status-line',
  inject: ['ui', 'commands', 'storage'],
  apply(ctx) {
    const shown = ctx.storage.open({ name: 'status-line', scope: 'user', initial: true })
    ctx.ui.status('calls', ({ session }) => {
      const { all, failed } = session.project(calls)
      return shown.get() && { text: `calls ${all}, failed ${failed}`, tone: failed ? 'warning' : 'plain' }
    })
    ctx.commands.register({
      name: 'calls',
      description: 'Show or hide the count of calls',
      key: 'ctrl+t',
      async run() {
        const now = await shown.update((was) => !was)
        ctx.ui.refresh()
        return `The count is ${now ? 'shown' : 'hidden'}.`
      },
    })
  },
})
