import { statSync } from 'node:fs'
import { join } from 'node:path'
import { definePlugin, DshError, Schema, type Context, type Infer } from 'dsh'
import type { Credentials, CredentialSource, CredentialStatus } from './contract.ts'
import { parseDotenv } from './dotenv.ts'
import { runKeyCommand } from './key-command.ts'
import { ParsedFile, type Parsed } from './parsed-file.ts'
import { secretsInVariable } from './secret-values.ts'
import { parseStore, updateStore } from './store.ts'

const Config = Schema.object({
  commands: Schema.dict(Schema.string().required()).description("For a secret's name, a command that prints it."),
  timeoutSeconds: Schema.number().min(0.01).max(3600).default(30).description('How long a command may take.'),
  cacheSeconds: Schema.number().min(0).default(900).description('How long what a command printed is used.'),
})

type Values = ReadonlyMap<string, string>

class Sources implements Credentials {
  private readonly store: ParsedFile
  private readonly userEnv: ParsedFile
  private readonly commands: Values
  private readonly printed = new Map<string, { until: number; value: Promise<string> }>()
  private readonly lastPrinted = new Map<string, string>()
  private userSecrets: { from?: Parsed; all: [string, string][] } = { all: [] }
  private readonly warned = new Set<string>()
  private readonly projectEnv: ParsedFile
  /** The project's `.env` as it last was when trusted. It stays in use if the file or the trust changes mid-run. */
  private accepted: { from?: Parsed; values: Values } = { values: new Map() }

  constructor(
    private readonly ctx: Context<'trust'>,
    private readonly config: Infer<typeof Config>,
    private readonly unloading: AbortSignal,
  ) {
    const { dirs } = ctx.kernel
    const { project, bare } = ctx.trust
    this.store = new ParsedFile(join(dirs.data, 'credentials.json'), parseStore, bare)
    this.userEnv = new ParsedFile(join(dirs.config, '.env'), parseDotenv, bare)
    this.projectEnv = new ParsedFile(join(project, '.env'), parseDotenv, bare)
    this.commands = new Map(Object.entries(config.commands))
  }

  async get(name: string): Promise<string | undefined> {
    for (const [, value] of this.lookUp(name)) return value
    if (this.commands.has(name)) return this.fromCommand(name)
    if (this.projectEnv.read().values.has(name)) {
      this.warn(`${name} in ${this.projectEnv.path} is not used until that file is trusted; run \`dsh trust\``)
    }
  }

  async set(name: string, value: string): Promise<void> {
    if (!name || !value.trim()) throw new DshError('usage', 'a secret needs a name and a value; nothing was stored')
    if (this.ctx.trust.bare) throw new DshError('usage', `a bare agent stores no secret; give ${name} in "env"`)
    await updateStore(this.store.path, (secrets) => Boolean(secrets.set(name, value.trim())))
  }

  remove(name: string): Promise<boolean> {
    return updateStore(this.store.path, (secrets) => secrets.delete(name))
  }

  async list(names: readonly string[]): Promise<CredentialStatus[]> {
    return [...new Set([...names, ...this.store.read().values.keys(), ...this.commands.keys()])].map((name) => {
      const sources = [...this.lookUp(name)].map(([source]) => source)
      return { name, sources: this.commands.has(name) ? [...sources, 'command'] : sources }
    })
  }

  problems(): string[] {
    const { path } = this.store
    const exposed = this.store.read().values.size && process.platform !== 'win32' && statSync(path).mode & 0o077
    const unreadable = [this.store, this.userEnv].flatMap((file) => file.read().problem ?? [])
    return exposed ? [...unreadable, `${path} is open to other users; run: chmod 600 ${path}`] : unreadable
  }

  *secrets(names: readonly string[]): Iterable<readonly [string, string]> {
    const { env } = this.ctx.kernel
    // An untrusted `.env` supplies nothing, but its secrets are secrets all the same.
    const user = this.userEnv.read()
    const project = this.projectEnv.read()
    for (const name of names) if (env[name]?.trim()) yield [name, env[name].trim()]
    for (const { values } of [project, user]) {
      for (const [name, value] of values) if (value && names.includes(name)) yield [name, value]
    }
    yield* this.store.read().values
    yield* this.lastPrinted
    if (this.userSecrets.from !== user) {
      const found = [...user.values].flatMap(([name, value]) => secretsInVariable(name, value))
      this.userSecrets = { from: user, all: found.flatMap(([name, value, lead]) => (lead ? [] : [[name, value]])) }
    }
    yield* this.userSecrets.all
  }

  /** Lazy, so that a key in the environment costs no look at a file. */
  private *lookUp(name: string): Iterable<[CredentialSource, string]> {
    const { env } = this.ctx.kernel
    const sources: [CredentialSource, () => string | undefined][] = [
      ['environment', () => (Object.hasOwn(env, name) ? env[name]?.trim() : undefined)],
      ['store', () => this.valuesOf(this.store).get(name)],
      ['project .env', () => this.fromProject(name)],
      ['user .env', () => this.valuesOf(this.userEnv).get(name)],
    ]
    for (const [source, read] of sources) {
      const value = read()
      if (value) yield [source, value]
    }
  }

  /** A damaged file must not stop a run whose key is elsewhere. */
  private valuesOf(file: ParsedFile): Values {
    const { values, problem } = file.read()
    if (problem) this.warn(problem)
    return values
  }

  private fromProject(name: string): string | undefined {
    const now = this.projectEnv.read()
    if (now !== this.accepted.from && now.values.has(name)) {
      const text = this.ctx.trust.read('.env')
      if (text !== undefined) this.accepted = { from: now, values: parseDotenv(text) }
    }
    return this.accepted.values.get(name)
  }

  private fromCommand(name: string): Promise<string> {
    const known = this.printed.get(name)
    if (known && Date.now() < known.until) return known.value
    const { timeoutSeconds, cacheSeconds } = this.config
    const value = runKeyCommand(this.commands.get(name)!, this.ctx.kernel, timeoutSeconds, this.unloading).then(
      (key) => {
        this.printed.set(name, { until: Date.now() + cacheSeconds * 1000, value })
        this.lastPrinted.set(name, key)
        return key
      },
      (error: unknown) => {
        this.printed.delete(name)
        const what = `${this.ctx.row.origin('commands', name)}: the command for ${name} ${DshError.describe(error)}`
        throw new DshError('config', `${what}. Run it in a shell to see what it needs.`)
      },
    )
    this.printed.set(name, { until: Infinity, value })
    return value
  }

  private warn(message: string): void {
    if (!this.warned.has(message)) this.ctx.logger.warn('%s', message)
    this.warned.add(message)
  }
}

/** Secrets from the environment, the private store, the trusted project's `.env`, the user's `.env`, or a command. */
export default definePlugin({
  name: 'credentials',
  inject: ['trust'],
  Config,
  apply(ctx, config) {
    const unloading = new AbortController()
    ctx.provide('credentials', new Sources(ctx, config, unloading.signal))
    return () => unloading.abort()
  },
})
