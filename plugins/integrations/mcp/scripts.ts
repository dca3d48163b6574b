// A server runs outside the sandbox, so nothing inside it may change what the server runs.
import { DshError, type Context } from 'dsh'
import type { HostCommand, Narrowing } from '../../safety/permission/contract.ts'
import type { Host } from './connect.ts'
import type { Entry } from './entry.ts'
import { expand, type StdioTarget } from './target.ts'

const commandOf = ({ command, args, cwd }: StdioTarget): HostCommand => ({
  run: [command, ...args],
  cwd,
  everyFile: true,
})

export function hostOf(ctx: Context, startSeconds: number, warn: Host['warn']): Host {
  const { version, env, dirs } = ctx.kernel
  async function assertTrusted(target: StdioTarget): Promise<void> {
    const refusal = await ctx.get('policy')?.refusal(commandOf(target))
    if (refusal) throw new DshError('unavailable', refusal.reason)
  }
  return { version, env, dirs, startSeconds, warn, assertTrusted, credentials: () => ctx.get('credentials') }
}

/** Also for a server that does not start now, since it may start next time. */
export async function protectScripts(ctx: Context<'trust'>, entries: readonly Entry[]): Promise<Narrowing | undefined> {
  const commands: HostCommand[] = []
  for (const entry of entries) {
    const { target } = ('written' in entry && (await expand(ctx, entry).catch(() => undefined))) || {}
    if (target?.type === 'stdio') commands.push(commandOf(target))
  }
  return ctx.get('policy')?.protect(commands)
}
