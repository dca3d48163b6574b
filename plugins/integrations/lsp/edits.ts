// Follows what calls read and change, and tells each agent of the errors that its edits added.
import { DshError, type Context } from 'dsh'
import { counted, listed, oneLine } from '../../lib/text.ts'
import { atMost, untilAborted } from '../../lib/waits.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolResult } from '../../core/session/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { redacted } from '../../core/ui/redacted.ts'
import { isHidden, pathWriter } from '../../workspace/fs/listing.ts'
import type { Config } from './config.ts'
import { readSource } from './disk.ts'
import type { Found } from './find.ts'
import type { Problem } from './problems.ts'
import type { Edit, Server } from './server.ts'
import type { Servers } from './servers.ts'

const MOST_SHOWN = 10
const MESSAGE_WIDTH = 300

type Target = { path: string; found: Found; before?: string }

const sameServer = (a: Found, b?: Found): boolean => a.language === b?.language && a.root === b.root

export class Edits {
  /** The checks that an agent has yet to wait for. Each gives its server, unless it failed. */
  private readonly waits = new WeakMap<Agent, Promise<Server | undefined>[]>()

  constructor(
    private readonly ctx: Context<'fs' | 'tools'>,
    private readonly servers: Servers,
    private readonly config: Config,
  ) {}

  /** Runs a call that writes these paths, and starts the check of what it changed. `read` are the agent's last reads. */
  async follow(
    call: ToolCall,
    paths: readonly string[],
    read: readonly string[],
    run: () => Promise<ToolResult>,
  ): Promise<ToolResult> {
    const targets = await this.targetsOf(call, paths)
    const result = await run()
    if (targets.length)
      await this.check(call.agent, targets, read).catch((error: unknown) => this.ctx.logger.debug(error))
    return result
  }

  /** What to add to a call's result. Of several edits in one reply the last tells, since one may mend another's errors. */
  async afterCall({ agent, id, parent, signal }: ToolCall): Promise<string | undefined> {
    if (parent || !this.waits.has(agent)) return
    const calls = agent.session.state.openCalls.map(({ block }) => block)
    const later = calls.slice(calls.findIndex((block) => block.id === id) + 1)
    if (later.some(({ name }) => this.ctx.tools.get(agent.scope, name)?.kind === 'edit')) return
    return this.tell(agent, await this.wait(agent, signal))
  }

  /** Errors that came late. Anything may have happened since, so they are told only if they still hold. */
  async beforeStep(agent: Agent, signal: AbortSignal): Promise<string | undefined> {
    await this.wait(agent, signal)
    const servers = this.servers.list().filter((server) => !server.working && server.untold(agent).length)
    if (!servers.length) return
    const checks = servers.map(async (server) => {
      const allowed = await this.servers.use(agent, server.found).catch(() => undefined)
      return allowed === server && (await server.recheck()) ? server : undefined
    })
    this.waits.set(agent, checks)
    return this.tell(agent, await this.wait(agent, signal))
  }

  /** Returns the servers that finished in time. */
  private async wait(agent: Agent, signal: AbortSignal): Promise<Server[]> {
    const waits = this.waits.get(agent) ?? []
    this.waits.delete(agent)
    const done = new Set<Server>()
    const all = Promise.all(waits.map((wait) => wait.then((server) => server && done.add(server)))).then(() => {})
    if (waits.length) await untilAborted(atMost(this.config.waitSeconds * 1000, all), signal)
    return [...done]
  }

  private async targetsOf(call: ToolCall, names: readonly string[]): Promise<Target[]> {
    const { agent } = call
    const targets = new Map<string, Target>()
    for (const name of names) {
      const path = await this.ctx.fs.realpath(agent, name, call).catch(() => undefined)
      const found = path && this.servers.find(agent, path)
      const source = found && (await readSource(agent, path))
      if (source) targets.set(path, { path, found, before: source.text })
    }
    return [...targets.values()]
  }

  private async check(agent: Agent, targets: readonly Target[], read: readonly string[]): Promise<void> {
    const groups = new Map<Found, Map<string, Edit>>()
    for (const { path, found, before } of targets) {
      const source = await readSource(agent, path)
      if (!source || source.text === before) continue
      const key = [...groups.keys()].find((one) => sameServer(one, found)) ?? found
      groups.set(key, (groups.get(key) ?? new Map<string, Edit>()).set(path, { before, after: source.text }))
    }
    const known = await Promise.all(read.map((name) => this.ctx.fs.realpath(agent, name).catch(() => [])))
    for (const [found, edits] of groups) {
      const server = await this.servers
        .use(agent, found)
        .catch((error: unknown) => this.ctx.logger.debug('%s', DshError.describe(error)))
      if (!server || server.abandoned) continue
      const related = known.flat().filter((path) => sameServer(found, this.servers.find(agent, path)))
      const waits = this.waits.get(agent) ?? []
      // Waiting for a slow server would only hold up every edit.
      const worthIt = !server.slow
      const done = server.check(agent, edits, related).then((worked) => (worked ? server : undefined))
      this.waits.set(agent, worthIt ? [...waits, done] : waits)
    }
  }

  private async tell(agent: Agent, servers: readonly Server[]): Promise<string | undefined> {
    const found = servers.flatMap((server) => (server.current ? server.untold(agent) : []))
    const errors: [string, Problem][] = []
    for (const [, problems] of found) for (const problem of problems) problem.untold = undefined
    for (const [path, problems] of found) {
      if (await isHidden(agent, path)) continue
      for (const problem of problems.toSorted((a, b) => a.line - b.line || a.column - b.column))
        errors.push([path, problem])
    }
    if (!errors.length) return
    const written = await pathWriter(this.ctx, agent)
    // Redacted before it is cut, since half of a secret would not be recognised.
    const lines = errors
      .slice(0, MOST_SHOWN)
      .map(
        ([path, { line, message }]) =>
          `${written(path)}:${line + 1}: ${oneLine(redacted(agent, message), MESSAGE_WIDTH)}`,
      )
    const rest = errors.slice(MOST_SHOWN)
    const more = rest.length
      ? [`and ${rest.length} more, in ${listed([...new Set(rest.map(([path]) => written(path)))])}`]
      : []
    return `${counted(errors.length, 'new error')}:\n${[...lines, ...more].join('\n')}`
  }
}
