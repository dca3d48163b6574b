// The tools that run, stop, remove and list extensions.
import { DshError, Schema, type Context } from 'dsh'
import { quoted } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Consent } from './consent.ts'
import { extensionOf, FORMAT, isApproved, stateOf, type Extension } from './state.ts'
import type { Mounts } from './mounts.ts'
import { Output } from './output.ts'
import { obstaclesTo, UNCONFINED } from './permit.ts'
import { report } from './report.ts'
import { reviewRun } from './review.ts'
import { registerDefine } from './tool-define.ts'

export const byName = {
  parameters: Schema.object({ name: Schema.string().required() }),
  summary: ({ name }: { name: string }): string => name,
}

export function registerTools(ctx: Context<'tools'>, mounts: Mounts, consent: Consent): void {
  const { kernel, tools } = ctx
  const output = new Output(ctx)
  const find = (agent: Agent, name: string): Extension => extensionOf(kernel, agent, name)
  const statusOf = (agent: Agent, name: string): string => report(ctx, mounts, agent, find(agent, name))

  tools.register({
    name: 'extension_list',
    description: "List this session's extensions. With name, show its output, errors and newest source too.",
    parameters: Schema.object({ name: Schema.string() }),
    readOnly: true,
    execute({ name }, { agent }) {
      if (name) {
        const printed = output.of(agent, name)
        const latest = printed && `\n\nIts latest output and errors:${quoted(printed)}`
        return `${statusOf(agent, name)}${latest}\n\n${find(agent, name).newest.source}`
      }
      const lines = [...stateOf(agent).extensions.keys()].map((one) => statusOf(agent, one))
      return lines.join('\n') || 'This session has no extensions.'
    },
  })

  registerDefine(ctx, mounts)

  consent.require('extension_run', async (agent, name, call) => {
    const extension = find(agent, name)
    if (mounts.superseded(agent, name)) {
      const next = 'Update it with extension_save, or use another name.'
      throw new DshError('saved', `${name} runs as a project plugin, and two copies would clash. ${next}`)
    }
    const { newest: version } = extension
    const running = `running ${name} version ${version.version}`
    if (call.args.host) {
      const reason = `${running} gives the agent's code the same access as dsh, outside the sandbox`
      return { version, reason: isApproved(extension, version) ? undefined : reason, liftable: true, confined: false }
    }
    const obstacles = await obstaclesTo(agent, name)
    const open = obstacles.filter(({ key }) => !extension.lifted.get(version.source)?.includes(key))
    // A rule that allows this call allows any code on the host. So it is honoured, and a yes here never writes one.
    const { allowedBy, concerns = [] } = (await agent.scope.serial('rules/findings', call)) ?? {}
    const why = allowedBy ? [] : open.map((one) => one.reason)
    const reason = why.length || concerns.length ? [`${running} needs a yes`, ...why].join('; ') : undefined
    const risk = open.some(({ key }) => key === UNCONFINED) ? 'unconfined' : 'workspace'
    return { version, reason, liftable: false, confined: true, risk, lifted: open.map(({ key }) => key) }
  })
  tools.register({
    name: 'extension_run',
    description: "Start an extension's newest version, in the sandbox. If that fails, the old one keeps running.",
    parameters: Schema.object({
      name: Schema.string().required(),
      host: Schema.boolean().description('Run it inside dsh, unconfined; asks the user'),
    }),
    summary: ({ name }) => name,
    preview: ({ name }, call) => reviewRun(find(call.agent, name), consent.judged(call).version),
    async execute({ name }, call) {
      const { agent } = call
      const { version: chosen, confined, lifted = [] } = consent.judged(call)
      const data = { format: FORMAT, name, version: chosen.version }
      if (confined) agent.session.append(ctx, 'extensions/permit', { ...data, lifted })
      else if (find(agent, name).approved.at(-1) !== chosen) agent.session.append(ctx, 'extensions/approve', data)
      await agent.session.sync()
      const problem = await mounts.start(agent, { ...chosen, confined })
      if (problem === undefined) {
        agent.session.append(ctx, confined ? 'extensions/run-confined' : 'extensions/run', data)
        return statusOf(agent, name)
      }
      const { running } = find(agent, name)
      const kept = running && mounts.status(agent, name) ? `\nVersion ${running.version} is still running.` : ''
      throw new DshError('extension-failed', `${name} version ${chosen.version} did not start: ${problem}${kept}`)
    },
  })

  async function end(agent: Agent, name: string, type: 'extensions/stop' | 'extensions/remove'): Promise<string> {
    agent.session.append(ctx, type, { format: FORMAT, name })
    await mounts.reconcile(agent)
    return mounts.superseded(agent, name) ? " The project's copy runs until it is removed from dsh.yaml." : ''
  }
  tools.register({
    name: 'extension_stop',
    description: 'Stop an extension, keeping its source.',
    ...byName,
    async execute({ name }, { agent }) {
      if (!find(agent, name).running) return statusOf(agent, name)
      return `Stopped ${name}.${await end(agent, name, 'extensions/stop')}`
    },
  })
  tools.register({
    name: 'extension_remove',
    description: 'Stop an extension and forget it.',
    ...byName,
    async execute({ name }, { agent }) {
      find(agent, name)
      return `Removed ${name}.${await end(agent, name, 'extensions/remove')}`
    },
  })
}
