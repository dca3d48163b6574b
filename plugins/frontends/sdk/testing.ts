// `dsh/testing`: a real preset in this process, in temporary folders. Only the model is scripted.
import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs'
import { homedir, tmpdir } from 'node:os'
import { dirname, isAbsolute, join, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { DshError, type Context, type JsonObject, type Plugin, type Services } from 'dsh'
import { boot, type Booted } from '../../../kernel/runtime/boot.ts'
import { findPackage } from '../../../kernel/source/packages.ts'
import { isPath, isPresetFile, resolvePath } from '../../../kernel/config/presets.ts'
import { locate } from '../../../kernel/source/source.ts'
import type { Agent, Outcome } from '../../core/agent/contract.ts'
import { builtins } from '../../builtins.ts'
import type { ModelRequest } from '../../core/model/contract.ts'
import type { LogEvent, LogEvents } from '../../core/session/contract.ts'
import { rowsFor } from '../../integrations/packages/startup-named.ts'
import { bootOptions } from '../../launch/options.ts'
import { scriptedModel, type ScriptedModel, type ScriptStep } from './testing-model.ts'

export type { ScriptStep } from './testing-model.ts'

/** A definition; or a path, a package or a built-in's name, which is looked for from the working folder. */
type Use = Plugin | string | URL

export interface TestOptions {
  /** A preset's name or file. The default is `standard`. */
  preset?: string
  /** Rows by id, as in dsh.yaml. Each that names a plugin must start. */
  plugins?: Record<string, Use | boolean | { use?: Use; config?: JsonObject; scope?: 'host' | 'preset' }>
  /** The other keys of dsh.yaml, such as `permissions`. */
  config?: JsonObject
  /** Files to put in the workspace, by path. */
  files?: Record<string, string | Uint8Array>
  /** Nothing but `PATH` comes from this process's environment. */
  env?: Record<string, string>
}

export interface TestDsh {
  /** The workspace. */
  readonly cwd: string
  /** A context in the host scope. */
  readonly ctx: Context
  /** The open session's agent. */
  readonly agent: Agent
  /** What the model has been sent. */
  readonly requests: readonly ModelRequest[]
  /** The warnings and errors so far. */
  readonly logs: readonly string[]
  /** Sends a prompt, to which the model gives these replies in order, and waits until the turn ends or is suspended. */
  run(prompt: string, ...replies: ScriptStep[]): Promise<Outcome>
  /** A turn in which the model makes this one call. Rejects unless the call gets a result. */
  call(tool: string, args?: JsonObject): Promise<LogEvents['tool/result'] & { text: string }>
  /** Runs a `/command`, and any turn that it starts, and returns what it says. */
  command(line: string, ...replies: ScriptStep[]): Promise<string>
  /** The data of the session's events of this type. */
  events<T extends keyof LogEvents>(type: T): LogEvents[T][]
  /** Unloads every plugin, and removes the folders. */
  close(this: void): Promise<void>
}

/** Turns rows into dsh.yaml's, for a workspace elsewhere. A definition is booted as if it were a built-in. */
function translate(given: TestOptions['plugins'] = {}): { rows: JsonObject; definitions: Plugin[]; named: string[] } {
  const definitions: Plugin[] = []
  const named: string[] = []
  function spell(use: Use, id: string): string {
    named.push(id)
    if (use instanceof URL) return fileURLToPath(use)
    if (typeof use === 'string') {
      if (Object.hasOwn(builtins, use)) return use
      const found = locate(use, process.cwd(), homedir())
      if (isPath(found)) return found
      const [, name = '', subpath = ''] = /^((?:@[^/]+\/)?[^/]*)(.*)$/.exec(use) ?? []
      const folder = findPackage(name, process.cwd())
      return folder ? folder + subpath : use
    }
    definitions.push({ ...use, name: `test:${id}`, apply: (ctx, config) => use.apply(ctx, config) })
    return `test:${id}`
  }
  const rows = Object.entries(given).flatMap(([id, written]): [string, unknown][] => {
    if (typeof written === 'boolean') return [[id, written]]
    const row = typeof written === 'string' || written instanceof URL || 'apply' in written ? { use: written } : written
    const use = row.use && spell(row.use, id)
    if (!use || !isAbsolute(use)) return [[id, { ...row, use }]]
    // A folder brings its skills, commands and hooks too, as it does once installed.
    const { [id]: own, ...content } = rowsFor(use, id, id)
    const config = own?.config ? { config: { ...Object(own.config), ...row.config } } : {}
    const beside = Object.entries(content).filter(([key]) => !(key in given))
    return [[id, { ...row, ...own, ...config }], ...beside]
  })
  return { rows: Object.fromEntries(rows) as JsonObject, definitions, named }
}

function drive(ctx: Context, agent: Agent, model: ScriptedModel): Pick<TestDsh, 'run' | 'call' | 'command' | 'events'> {
  const control = (): Services['control'] => ctx.get('control')!
  const events = <T extends keyof LogEvents>(type: T): LogEvents[T][] =>
    agent.session.events.filter((event) => event.type === type).map(({ data }: LogEvent) => data as LogEvents[T])

  async function send(text: string, replies: ScriptStep[]): Promise<{ said?: { text?: string }; outcome?: Outcome }> {
    model.script(...replies)
    const { said } = await control().send(agent.id, text)
    return { said, outcome: await control().whenIdle(agent.id) }
  }

  return {
    events,
    async run(prompt, ...replies) {
      const { outcome } = await send(prompt, replies)
      if (!outcome) throw new DshError('usage', `"${prompt}" started no turn; run a /command with command()`)
      return outcome
    },
    async call(tool, args = {}) {
      const before = events('tool/result').length
      const { outcome } = await send('Go.', [{ calls: [[tool, args]] }, { text: 'Done.' }])
      const result = events('tool/result')[before]
      if (!result) {
        const why = outcome?.reason ?? outcome?.questions.map(({ text }) => text).join('; ')
        throw new DshError('no-result', `the call has no result, as the turn is ${outcome?.status}: ${why}`)
      }
      return { ...result, text: result.content.map((block) => (block.type === 'text' ? block.text : '')).join('') }
    },
    async command(line, ...replies) {
      const known = (await control().commands(agent.id)).map(({ name }) => `/${name}`)
      const [word = ''] = line.trim().split(/\s/)
      if (!known.includes(word))
        throw new DshError('usage', `there is no command "${word}"${ctx.kernel.suggest(word, known)}`)
      return (await send(line, replies)).said?.text ?? ''
    },
  }
}

/** Boots dsh and opens a session. Call `close` when the test ends. */
export async function startDsh(given: TestOptions = {}): Promise<TestDsh> {
  const { preset, plugins, config, files = {}, env } = given
  if (config?.plugins) throw new DshError('usage', 'give rows in the option "plugins", not in "config"')
  const { rows, definitions, named } = translate(plugins)
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'dsh-test-')))
  const [home, cwd] = [join(root, 'home'), join(root, 'work')]
  const model = scriptedModel()
  const logs: string[] = []
  let booted: Booted | undefined
  async function close(): Promise<void> {
    try {
      await booted?.dispose()
    } finally {
      rmSync(root, { recursive: true, force: true, maxRetries: 3 })
    }
  }

  try {
    for (const dir of [home, cwd]) mkdirSync(dir)
    for (const [path, content] of Object.entries(files)) {
      mkdirSync(dirname(resolve(cwd, path)), { recursive: true })
      writeFileSync(resolve(cwd, path), content)
    }
    const isFile = preset && isPresetFile(preset)
    const options = bootOptions({
      host: 'base',
      cwd,
      env: { PATH: process.env.PATH, HOME: home, DSH_HOME: join(home, 'dsh'), ...env },
      flags: { trust: true, preset: isFile ? resolvePath(preset, process.cwd(), homedir()) : preset },
      config: { model: 'scripted/m', ...config, plugins: { scripted: { use: 'scripted', scope: 'host' }, ...rows } },
      plugins: [model.plugin, ...definitions],
    })
    booted = await boot({ ...options, log: (line) => void logs.push(line) })
    const { ctx } = booted
    const agent = await ctx.get('agents')!.open({})
    const inactive = ctx.kernel.plugins().find(({ id, state }) => named.includes(id) && state !== 'active')
    if (inactive) {
      const why = inactive.error ?? `it waits for ${inactive.waitsFor.join(', ')}`
      throw new DshError('plugin', `plugin "${inactive.id}" did not start: ${why}`)
    }
    return { cwd, ctx, agent, requests: model.requests, logs, close, ...drive(ctx, agent, model) }
  } catch (error) {
    await close()
    throw error
  }
}
