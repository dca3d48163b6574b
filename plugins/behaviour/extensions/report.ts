// Describes an extension's status for the model.
import type { Context } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import { rowId, type Extension } from './state.ts'
import type { Mounts } from './mounts.ts'

export function report(ctx: Context<'tools'>, mounts: Mounts, agent: Agent, extension: Extension): string {
  const { newest, running, saved } = extension
  const { name } = newest
  if (mounts.superseded(agent, name)) {
    const unsaved = saved === newest ? '' : ` Version ${newest.version} is not saved.`
    return `${name} runs as a project plugin, from .dsh/plugins/${name}.ts.${unsaved}`
  }
  if (!running) return `${name} version ${newest.version} is not running.`
  const status = mounts.status(agent, name)
  const newer = newest.source === running.source ? '' : ` Version ${newest.version} is stored, and not running.`
  const subject = `${name} version ${running.version}`
  const failure = mounts.failure(agent, running)?.replace(/\.$/, '') ?? 'it has failed'
  if (!status) return `${subject} is not running: ${failure}.${newer}`
  const abandoned = mounts.abandoned(agent, name)
  if (abandoned) return `${subject} has stopped: ${abandoned}.${newer}`
  if (status.state === 'waiting') {
    const services = status.waitsFor.map((service) => JSON.stringify(service)).join(' and ')
    return `${subject} has not started: it waits for the service ${services}. See extension_services.${newer}`
  }

  const tools = ctx.tools
    .specs(agent.scope)
    .filter(({ by }) => by === rowId(name))
    .map((tool) => `tool ${tool.name}${ctx.tools.get(ctx.scope, tool.name) ? ' (in place of the usual one)' : ''}`)
  const commands = (ctx.get('commands')?.list(agent) ?? []).filter(({ by }) => by === rowId(name))
  const provided = [
    ...tools,
    ...commands.map((command) => `command /${command.name}`),
    ...status.provides.map((service) => `service ${service}`),
  ]
  const offer = provided.length ? `It provides: ${provided.join(', ')}.` : 'It provides no tool, command or service.'
  return `${subject} is running${running.confined ? ', confined' : ''}. ${offer}${newer}`
}
