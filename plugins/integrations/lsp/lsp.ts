import { definePlugin, DshError, Schema } from 'dsh'
import type { Agent } from '../../core/agent/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { Config } from './config.ts'
import type { Edits } from './edits.ts'
import { endingOf, hasServer, workspaceAt, type Workspace } from './find.ts'
import { languagesOf } from './languages.ts'
import type { Query } from './navigate.ts'
import type { Servers } from './servers.ts'

const NAME = 'lsp'
/** So many of the files that an agent has read last are checked along with those that it edits. */
const MOST_READ = 8

/** Adds the errors that an edit caused to its result, and finds definitions and references, with language servers. */
export default definePlugin({
  name: 'lsp',
  inject: ['tools', 'fs'],
  Config,
  apply(ctx, config) {
    const languages = languagesOf(config.servers)
    const incomplete = languages.find(({ ids, program }) => !program || !Object.keys(ids).length)
    if (incomplete)
      throw new DshError('bad-config', `the language server "${incomplete.name}" needs a command and extensions`)
    const isSource = (path: string): boolean => languages.some(({ ids }) => ids[endingOf(path)])
    const workspace = (cwd: string): Workspace => workspaceAt(ctx.kernel, cwd, ctx.get('sandbox')?.native === false)

    let loaded: { servers: Servers; edits: Edits } | undefined
    async function load(): Promise<{ servers: Servers; edits: Edits }> {
      const [{ Servers }, { Edits }] = await Promise.all([import('./servers.ts'), import('./edits.ts')])
      if (loaded) return loaded
      const servers = new Servers(ctx, languages, config)
      return (loaded = { servers, edits: new Edits(ctx, servers, config) })
    }
    ctx.effect(() => () => loaded?.servers.close())
    ctx.on('agent/close', (agent) => loaded?.servers.close(({ owner }) => owner === agent))

    const read = new WeakMap<Agent, string[]>()
    ctx.on('tools/start', async (call: ToolCall, next) => {
      const { agent, tool, args } = call
      const access = agent.replaying ? undefined : tool.access?.(args)
      const [reads = [], writes = []] = [access?.read?.filter(isSource), access?.write?.filter(isSource)]
      if (writes.length) return (await load()).edits.follow(call, writes, read.get(agent) ?? [], async () => next())
      if (reads.length) read.set(agent, [...new Set([...reads, ...(read.get(agent) ?? [])])].slice(0, MOST_READ))
      return next()
    })
    ctx.on('tools/post-execute', async (call, next) => {
      const result = await next()
      const errors = await loaded?.edits.afterCall(call)
      if (!errors) return result
      return {
        ...result,
        content: [...result.content, { type: 'text', text: `\nThe language server finds ${errors}` }],
      }
    })
    ctx.on('agent/pre-step', async ({ agent, signal }, next) => {
      const errors = loaded && (await loaded.edits.beforeStep(agent, signal))
      // Quoted, since the model takes a note for the harness's own word.
      if (errors)
        agent.inject(ctx, `After your earlier edits, the language server finds ${errors.replaceAll('\n', '\n> ')}`)
      return next()
    })

    ctx.tools.register<Query>({
      name: NAME,
      description:
        'Look up a symbol that occurs in a file. symbols outlines the file, or searches the project for symbol.',
      parameters: Schema.object({
        find: Schema.union(['definition', 'references', 'symbols']).required(),
        path: Schema.string().required(),
        symbol: Schema.string(),
        line: Schema.number(),
      }),
      readOnly: true,
      timeout: 60,
      kind: 'search',
      access: ({ path }) => ({ read: [path] }),
      locations: ({ path, line }) => [{ path, line }],
      summary: ({ find, path, symbol }) => `${find}${symbol ? ` of ${symbol}` : ''} in ${path}`,
      execute: async (query, call) =>
        (await import('./navigate.ts')).navigate(ctx, (await load()).servers, query, call),
    })
    // Decided once for each agent, since a change in the tools loses the provider's cache.
    const offered = ctx.row.keep('offered', () => new WeakMap<Agent, boolean>())
    ctx.on('tools/offer', (agent, next) => {
      const had = (): boolean => Boolean(agent.session.state.prefix?.tools.some(({ name }) => name === NAME))
      if (!offered.has(agent)) offered.set(agent, had() || hasServer(workspace(agent.cwd), languages))
      return offered.get(agent) ? next() : next().filter(({ name }) => name !== NAME)
    })

    ctx.on('lsp/installed', async (cwd) => {
      const found = (await import('./doctor.ts')).installed(workspace(cwd), languages, Object.keys(config.servers))
      const usable =
        config.unconfined || !found.some(({ level }) => level === 'ok') || (await ctx.get('sandbox')?.status())?.works
      return usable ? found : [...found, { level: 'note' as const, text: 'none is started, since no sandbox works' }]
    })
  },
})
