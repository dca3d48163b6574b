import { Schema, type Context } from 'dsh'
import { checkName, checkSource } from './check.ts'
import type { Mounts } from './mounts.ts'
import { report } from './report.ts'
import { FORMAT, stateOf } from './state.ts'

export function registerDefine(ctx: Context<'tools'>, mounts: Mounts): void {
  ctx.tools.register({
    name: 'extension_define',
    description: "Check and store a new version of an extension's whole source. Runs nothing.",
    parameters: Schema.object({ name: Schema.string().required(), source: Schema.string().required() }),
    summary: ({ name }) => name,
    async execute({ name, source: given }, { agent }) {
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
      const known = stateOf(agent).extensions.get(name)
      if (known?.newest.source === source) return `Unchanged. ${report(ctx, mounts, agent, known)}`
      const version = (known?.newest.version ?? 0) + 1
      agent.session.append(ctx, 'extensions/define', { format: FORMAT, name, version, source })
      const next = mounts.superseded(agent, name) ? 'extension_save' : 'extension_run'
      return `Stored ${name} version ${version}. Start it with ${next}.`
    },
  })
}
