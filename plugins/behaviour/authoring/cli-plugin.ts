import { definePlugin } from 'dsh'

/** `dsh plugin new`, `link` and `list`. */
export default definePlugin({
  name: 'cli-plugin',
  inject: ['cli', 'trust', 'settings', 'agents', 'sessions'],
  apply(ctx) {
    ctx.cli.handle('plugin new', async (invocation) => (await import('./scaffold.ts')).scaffold(ctx, invocation))
    ctx.cli.handle('plugin link', async () => (await import('./scaffold.ts')).link(ctx))
    ctx.cli.handle('plugin list', async (invocation) => (await import('./list.ts')).list(ctx, invocation))
  },
})
