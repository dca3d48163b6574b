import { relative } from 'node:path'
import type { Context } from 'dsh'
import type { ToolCall } from '../../core/tools/contract.ts'
import { checkName } from './check.ts'
import type { Consent } from './consent.ts'
import { extensionOf, FORMAT, type Version } from './state.ts'
import { reviewSave } from './review.ts'
import { applySave, planSave, savePaths, type SavePlan } from './save.ts'
import { byName } from './tools.ts'

type Chosen = { version: Version; confined: boolean }

export function registerSave(ctx: Context<'tools' | 'trust' | 'settings'>, consent: Consent): void {
  const { kernel, tools, trust } = ctx
  const plan = ({ agent }: Pick<ToolCall, 'agent'>, { version, confined }: Chosen): Promise<SavePlan> =>
    planSave(ctx, { ...version, confined }, extensionOf(kernel, agent, version.name).versions)

  consent.require('extension_save', async (agent, name) => {
    const { newest, running, tried, versions, onHost } = extensionOf(kernel, agent, name)
    checkName(name)
    // A version that was tried and left the old one running is known to be broken.
    const version = running && tried === newest ? versions[running.version - 1]! : newest
    const { confined } = await plan({ agent }, { version, confined: !onHost })
    const reason = `saving ${name} version ${version.version} runs it in all of this project's sessions, ${confined ? 'inside' : 'outside'} the sandbox`
    // A rule such as `Edit` matches this call too, but was not written to let the agent install code.
    const rules = ctx.get('policy')?.rules ?? []
    const liftable = rules.some(({ effect, rule }) => effect === 'allow' && /^\s*extension_(save|\*)/i.test(rule))
    return { version, reason, liftable, confined }
  })
  tools.register({
    name: 'extension_save',
    description: 'Save an extension as a project plugin, for all later sessions.',
    ...byName,
    access: ({ name }) => ({ write: savePaths(trust.project, name), installs: true }),
    preview: async (_, call) => reviewSave(await plan(call, consent.judged(call))),
    async execute({ name }, call) {
      const { agent } = call
      const { version: chosen } = consent.judged(call)
      const changes = await plan(call, consent.judged(call))
      await applySave(ctx, changes)
      agent.session.append(ctx, 'extensions/save', { format: FORMAT, name, version: chosen.version })
      const [plugin, config] = [changes.plugin, changes.config].map(({ path }) => relative(agent.cwd, path))
      const saved = `Saved ${name} version ${chosen.version} as ${plugin}, with a ${changes.confined ? 'confined ' : ''}row in ${config}.`
      if (!trust.trusted()) return `${saved} The project is not trusted, so it will load only after: dsh trust`
      await kernel.reload()
      return `${saved} Once loaded, it takes the place of this session's copy.`
    },
  })
}
