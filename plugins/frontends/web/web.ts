import { join } from 'node:path'
import { definePlugin, DshError, type Scope } from 'dsh'
import type { Settings } from '../../core/session/contract.ts'
import { onStopSignal } from '../common/signals.ts'

/** `dsh web`: the browser UI, on loopback. */
export default definePlugin({
  name: 'web',
  inject: ['protocol'],
  apply(ctx) {
    const { protocol, kernel } = ctx
    const ports = ctx.row.keep('ports', (): number[] => [])
    ctx.on('network/own-ports', (next) => [...ports, ...next()])
    ctx.on('control/main', async ({ command, flags }) => {
      if (command !== 'web') return
      const token = String(flags.token ?? '') || (await import('node:crypto')).randomBytes(24).toString('base64url')
      if (token.length < 16) throw new DshError('usage', 'DSH_WEB_TOKEN must have at least 16 characters')
      const { serve } = await import('./server.ts')
      const { askPlugin } = await import('./plugin-requests.ts')
      const { preset, model, thinking } = flags as Settings
      // A preset's plugins run only while something is in its realm, and a webhook may come when no session is open.
      let realm: Promise<Scope> | undefined
      const enter = (): Promise<Scope> =>
        (realm ??= kernel.enter('web routes').catch((error: unknown) => {
          realm = undefined
          throw error
        }))
      const server = await serve({
        port: Number(flags.port ?? 0),
        token,
        protocol,
        defaults: { preset, model, thinking },
        folder: join(kernel.dirs.install, 'dist/web'),
        askPlugin: async (request, url) => askPlugin(ctx, await enter(), request, url),
      })
      ports.push(server.port)
      const stopped = new Promise<void>((resolve) => onStopSignal(resolve, 'once'))
      process.stdout.write(`http://127.0.0.1:${server.port}/?token=${encodeURIComponent(token)}\n`)
      process.stderr.write('Open that address, and keep it to yourself. Ctrl-C stops the server.\n')
      await stopped
      await server.close()
      return { exit: 0 }
    })
  },
})
