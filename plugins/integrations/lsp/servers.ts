// The servers that are in use: who may start one, and who shares it.
import { basename } from 'node:path'
import { DshError, type Context } from 'dsh'
import { entryAt, identityOf } from '../../lib/files.ts'
import { real, within } from '../../lib/paths.ts'
import { shellWord } from '../../lib/text.ts'
import { ancestry } from '../../core/agent/ancestry.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { redacted } from '../../core/ui/redacted.ts'
import { commandCall } from '../../safety/permission/command-call.ts'
import type { Config } from './config.ts'
import { endingOf, findServer, workspaceAt, type Found, type Workspace } from './find.ts'
import type { Language } from './languages.ts'
import { Server } from './server.ts'

/** For one agent and its subagents. */
const MOST_SERVERS = 6

const unavailable = (why: string): DshError => new DshError('no-server', why)

const hiddenFrom = (agent: Agent): readonly string[] => agent.scope.get('policy')?.boundary(agent).hidden ?? []

export class Servers {
  private readonly all = new Map<string, Server>()

  constructor(
    private readonly ctx: Context,
    private readonly languages: readonly Language[],
    private readonly config: Config,
  ) {}

  list(): Server[] {
    return [...this.all.values()]
  }

  /** The server that would take this file, unless it lies outside the agent's folders. */
  find(agent: Agent, path: string): Found | undefined {
    const languages = this.languages.filter(({ ids }) => ids[endingOf(path)])
    const workspace = languages.length && this.workspaceOf(agent, path)
    if (!workspace) return
    return languages.map((language) => findServer(workspace, language, path)).find(Boolean)
  }

  /** Rejects with `no-server` if it may not run. Its process starts with its first job. */
  async use(agent: Agent, found: Found): Promise<Server> {
    const { ctx, config, all } = this
    const { language, root, command } = found
    const family = ancestry(ctx, agent).filter(({ cwd }) => cwd === agent.cwd)
    // This finds the files that deny rules match, as before any command.
    for (const one of family) await one.scope.waterfall('shell/work', one, async () => {})
    const owner = family.findLast((one) => hiddenFrom(one).join('\0') === hiddenFrom(agent).join('\0')) ?? agent
    const key = JSON.stringify([owner.id, language.name, root])
    const obstacle = await this.obstacle(agent, found, !all.has(key))
    const known = all.get(key)
    const same = known && JSON.stringify(known.found) === JSON.stringify(found)
    if (obstacle ? owner === agent : !same) void this.close((server) => server === known)
    if (obstacle) throw unavailable(`${basename(command[0]!)} was not started: ${obstacle}.`)
    if (same) return known
    if (owner.session.closed) throw unavailable('The session has closed.')

    const own = this.list().filter((server) => server.owner === owner)
    const surplus = own.sort((a, b) => b.usedAt - a.usedAt).slice(MOST_SERVERS - 1)
    void this.close((server) => surplus.includes(server))
    const server = new Server(owner, found, {
      confinedOnly: !config.unconfined,
      waitMs: config.waitSeconds * 1000,
      idleMs: config.idleSeconds * 1000,
      // A mount covers a file, and not one that takes its place or appears later.
      limits: () =>
        hiddenFrom(owner)
          .map((path) => `${path} ${identityOf(entryAt(path))}`)
          .join('\0'),
      warn: (text) =>
        ctx.logger.warn('the language server for %s has stopped: %s', language.name, redacted(owner, text)),
    })
    all.set(key, server)
    return server
  }

  async close(chosen: (server: Server) => boolean = () => true): Promise<void> {
    const closing = [...this.all].filter(([key, server]) => chosen(server) && this.all.delete(key))
    await Promise.all(closing.map(([, server]) => server.close()))
  }

  /** A server runs the project's code, so what holds a command back holds it back. */
  private async obstacle(agent: Agent, found: Found, isNew: boolean): Promise<string | undefined> {
    const { scope } = agent
    const [program = '', ...args] = found.command
    if (!scope.get('tools')?.get(scope, 'bash')) return 'this agent may not run commands'
    const call = commandCall(agent, 'lsp', [basename(program), ...args].map(shellWord).join(' '))
    const { denial, concerns = [] } = (await scope.serial('rules/findings', call)) ?? {}
    // A role or a plugin may forbid commands too. Such an agent can still use a server that another has started.
    const finding = denial ?? concerns[0] ?? (isNew && (await scope.serial('tools/guard', call)))
    if (finding) return `it runs as a command, and ${finding.reason}`
    const waived = this.config.unconfined && scope.get('policy')?.boundary(agent).mode === 'danger-full-access'
    if (!waived && !(await scope.get('sandbox')?.status())?.works) return 'no sandbox works'
  }

  private workspaceOf(agent: Agent, path: string): Workspace | undefined {
    const { scope } = agent
    const at = (folder: string): Workspace =>
      workspaceAt(this.ctx.kernel, folder, scope.get('sandbox')?.native === false)
    const own = at(agent.cwd)
    if (within(own.top, path)) return own
    const { writable = [], tmp, cache } = scope.get('policy')?.boundary(agent) ?? {}
    const added = writable.find((folder) => !['/', tmp, cache].includes(folder) && within(real(folder), path))
    return added ? at(added) : undefined
  }
}
