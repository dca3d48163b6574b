import { definePlugin } from 'dsh'

/** `dsh plugin add`, `install`, `update` and `remove`. */
export default definePlugin({
  name: 'cli-install',
  inject: ['cli', 'trust', 'settings', 'locks'],
  apply(ctx) {
    for (const name of ['add', 'install', 'update', 'remove'] as const)
      ctx.cli.handle(`plugin ${name}`, async (invocation) => (await import('./commands.ts')).run(ctx, name, invocation))
  },
})
