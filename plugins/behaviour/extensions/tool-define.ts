import { Schema, type Context } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import { checkName, checkSource } from './check.ts'
import type { Mounts } from './mounts.ts'
import { report } from './report.ts'
import { FORMAT, rowId, stateOf } from './state.ts'

export function registerDefine(ctx: Context<'tools'>, mounts: Mounts): void {
  ctx.tools.register({
    name: 'extension_define',
    description: "Check and store a new version of an extension's whole source. Runs nothing.",
    parameters: Schema.object({ name: Schema.string().required(), source: Schema.string().required() }),
    summary: ({ name }) => name,
    async execute({ name, source: given }, { agent, signal }) {
      checkName(name)
      // What runs is what the log holds, with any secret redacted, so that is what is checked.
      const clean = given.replace(/^\ufeff/, '').replaceAll('\r\n', '\n')
      const { source } = agent.session.normalize('extensions/define', {
        format: FORMAT,
        name,
        version: 0,
        source: clean,
      })
      await checkSource(name, source)
      const { checkTypes } = await import('./check-types.ts')
      const warnings = await checkTypes(ctx.kernel, name, { source, foreign: foreignNames(ctx, agent, name) }, signal)
      const known = stateOf(agent).extensions.get(name)
      if (known?.newest.source === source) return `Unchanged. ${report(ctx, mounts, agent, known)}`
      const version = (known?.newest.version ?? 0) + 1
      agent.session.append(ctx, 'extensions/define', { format: FORMAT, name, version, source })
      const next = mounts.superseded(agent, name) ? 'extension_save' : 'extension_run'
      return `Stored ${name} version ${version}. Start it with ${next}.${warnings && `\nWarnings:\n${warnings}`}`
    },
  })
}

/** What the user's plugins are called or provide, and the names that the session's other extensions offer. */
function foreignNames({ kernel }: Context, agent: Agent, name: string): string[] {
  const plugins = kernel.plugins().filter(({ id, shipped }) => !shipped && id !== rowId(name))
  const others = [...stateOf(agent).extensions.values()].filter(({ newest }) => newest.name !== name)
  const offer = /\b(?:provide|emit|parallel|serial|waterfall|append|super)\((?:[\w.]+,\s*)?['"`]([\w/-]+)/g
  return [
    ...plugins.flatMap(({ id, provides }) => [id.replace(rowId(''), ''), ...provides]),
    ...others.flatMap(({ newest }) => Array.from(newest.source.matchAll(offer), ([, offered]) => offered!)),
  ]
}
