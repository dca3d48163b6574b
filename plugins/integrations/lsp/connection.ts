// One process of a language server. All that it says is outside data.
import { basename } from 'node:path'
import { pathToFileURL, fileURLToPath } from 'node:url'
import { DshError, type Json, type JsonObject } from 'dsh'
import { createMessageConnection, StreamMessageReader, StreamMessageWriter } from 'vscode-jsonrpc/node'
import type { MessageConnection } from 'vscode-jsonrpc/node'
import { fieldsOf, isObject, listOf } from '../../lib/json.ts'
import { describeExit } from '../../lib/process.ts'
import { oneLine, plainOutput, shellQuoted } from '../../lib/text.ts'
import { atMost, countdown, unlessAborted } from '../../lib/waits.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Channel, ShellProcess } from '../../workspace/shell/contract.ts'
import type { Found } from './find.ts'

/** A server that takes longer over one answer is taken to hang. */
const ANSWER_SECONDS = 120
const MESSAGE_BYTES = 32 << 20
/** How long the end of the output may come before the exit that explains it. */
const EXIT_MS = 1000
/** The protocol's ContentModified and ServerCancelled, after which a request is to be sent again. */
const TRY_AGAIN = [-32801, -32802]
const MOST_ATTEMPTS = 20
const RETRY_MS = 100

/** What a server leaves there is not among the session's temporary files, which the user is told of. */
const OWN_TMPDIR = '[ "$TMPDIR" ] && mkdir -p "$TMPDIR/.dsh-scratch" && TMPDIR+=/.dsh-scratch'

const CAPABILITIES = {
  general: { positionEncodings: ['utf-16'] },
  workspace: { configuration: true, workspaceFolders: true, didChangeWatchedFiles: { dynamicRegistration: true } },
  textDocument: {
    synchronization: { didSave: true },
    publishDiagnostics: { versionSupport: true },
    diagnostic: { dynamicRegistration: true },
    documentSymbol: { hierarchicalDocumentSymbolSupport: true },
    definition: {},
    references: {},
  },
  experimental: { serverStatusNotification: true },
}

export const uriOf = (path: string): string => pathToFileURL(path).href

export function pathOf(uri: Json | undefined): string | undefined {
  try {
    return fileURLToPath(String(uri))
  } catch {
    return undefined
  }
}

/** A part of the settings, by a name such as `python.analysis`. */
function section(settings: JsonObject, name: Json | undefined): Json {
  if (typeof name !== 'string' || !name) return settings
  const own = (value: Json | undefined, key: string): Json | undefined =>
    isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined
  return own(settings, name) ?? name.split('.').reduce(own, settings) ?? null
}

export class Connection {
  capabilities: JsonObject = {}
  /** It answers `textDocument/diagnostic`. */
  pulls = false
  loading: boolean
  /** Why it ended, unless dsh stopped it. */
  failure?: string
  exitCode?: number | null
  private readonly over = new AbortController()
  private readonly waiting = new Set<() => void>()
  private rpc?: MessageConnection
  private process?: Promise<ShellProcess | undefined>
  private printed = ''

  constructor(
    private readonly found: Found,
    private readonly onPublish: (params: JsonObject) => void,
  ) {
    this.loading = Boolean(found.language.reportsStatus) && basename(found.command[0]!) === 'rust-analyzer'
  }

  get alive(): boolean {
    return !this.over.signal.aborted
  }

  async start(agent: Agent, confinedOnly: boolean): Promise<void> {
    const { language, root, command, settings } = this.found
    const shell = agent.scope.get('shell')
    if (!shell) throw this.fail('no plugin provides the shell')
    // `$XDG_CACHE_HOME` is the sandbox's own.
    const variables = Object.entries(language.env ?? {}).map(([name, value]) =>
      shellQuoted(`${name}=${value}`).replace('${cache}', `'"\${XDG_CACHE_HOME:-$HOME/.cache}"'`),
    )
    const words = [...variables, ...command.map(shellQuoted)].join(' ')
    const starting = shell.spawn(agent, {
      command: [
        `cd ${shellQuoted(root)} || exit`,
        OWN_TMPDIR,
        language.prepare ?? '',
        `exec env ${words} <&3 >&4 3<&- 4>&-`,
      ].join('\n'),
      observer: true,
      confinedOnly,
      onOutput: (text) => void (this.printed = (this.printed + text).slice(-4000)),
      onChannel: (channel) => this.attach(channel),
    })
    this.process = starting.catch((error: unknown) => void this.fail(DshError.describe(error)))
    void (await this.process)?.exited.then((exit) => {
      this.exitCode = exit.code
      const said = oneLine(plainOutput(this.printed).trim().slice(0, 400))
      this.fail(`it ${describeExit(exit)}${said && `: ${said}`}`)
    })
    const folder = { uri: uriOf(root), name: basename(root) }
    const answer = await this.request('initialize', {
      // A server would end itself on finding no such process in its sandbox.
      processId: null,
      clientInfo: { name: 'dsh' },
      rootUri: folder.uri,
      workspaceFolders: [folder],
      capabilities: CAPABILITIES,
      initializationOptions: language.options ?? {},
    }).catch((error: unknown) => Promise.reject(this.fail(`it did not start: ${DshError.describe(error)}`)))
    this.capabilities = fieldsOf(fieldsOf(answer).capabilities)
    this.pulls ||= Boolean(this.capabilities.diagnosticProvider)
    this.notify('initialized', {})
    if (Object.keys(settings).length) this.notify('workspace/didChangeConfiguration', { settings })
  }

  private attach({ input, output }: Channel): void {
    const { root, settings } = this.found
    let unread = 0
    const contentTypeDecoder = {
      name: 'application/json',
      decode: async (bytes: Uint8Array) => ((unread = 0), JSON.parse(Buffer.from(bytes).toString())),
    }
    const reader = new StreamMessageReader(output, { contentTypeDecoder })
    reader.partialMessageTimeout = 0
    reader.onError((error) => this.fail(`it does not speak the protocol: ${oneLine(error.message, 200)}`))
    const writer = new StreamMessageWriter(input)
    // A failed write would be a rejection that nobody can handle. The process's exit tells of it.
    const write = writer.write.bind(writer)
    writer.write = (message) => write(message).catch(() => {})
    const rpc = (this.rpc = createMessageConnection(reader, writer))
    rpc.onRequest((method, given) => {
      const params = fieldsOf(given)
      if (method === 'workspace/configuration')
        return listOf(params.items).map((item) => section(settings, fieldsOf(item).section))
      if (method === 'workspace/workspaceFolders') return [{ uri: uriOf(root), name: basename(root) }]
      if (method === 'workspace/applyEdit') return { applied: false }
      if (method === 'client/registerCapability')
        this.pulls ||= listOf(params.registrations).some((one) => fieldsOf(one).method === 'textDocument/diagnostic')
      this.wake()
      return null
    })
    rpc.onNotification((method, params) => {
      if (method === 'textDocument/publishDiagnostics') this.onPublish(fieldsOf(params))
      if (method === 'experimental/serverStatus') this.loading = fieldsOf(params).quiescent === false
      this.wake()
    })
    rpc.onClose(() => {
      const exited = Promise.resolve(this.process).then((process) => process?.exited)
      void atMost(EXIT_MS, exited).then(() => setImmediate(() => this.fail('it closed its output')))
    })
    rpc.listen()
    output.on('data', ({ length }: Buffer) => {
      if ((unread += length) > MESSAGE_BYTES) this.fail(`it sent a message of over ${MESSAGE_BYTES >> 20} MB`)
    })
  }

  /** Rejects with `lsp-ended` if the server has, and with `lsp-refused` if it answers with an error. */
  async request(method: string, params: JsonObject): Promise<Json> {
    const stopClock = countdown(ANSWER_SECONDS * 1000, () => this.fail(`it gave no answer for ${ANSWER_SECONDS} s`))
    try {
      for (let attempt = 1; ; attempt++) {
        this.over.signal.throwIfAborted()
        try {
          return await unlessAborted(this.over.signal, this.rpc!.sendRequest<Json>(method, params))
        } catch (error) {
          const { code } = fieldsOf({ ...(error as object) })
          // The library throws a positive code once the output has closed, and the exit will say why.
          if (Number(code) > 0 && Number(code) < 3) await this.until(() => false, 2 * EXIT_MS)
          this.over.signal.throwIfAborted()
          if (!TRY_AGAIN.includes(Number(code)) || attempt === MOST_ATTEMPTS)
            throw new DshError('lsp-refused', oneLine(DshError.describe(error), 300))
          await this.until(() => false, RETRY_MS)
        }
      }
    } finally {
      stopClock()
    }
  }

  notify(method: string, params: JsonObject): void {
    const send = async (): Promise<void> => this.rpc?.sendNotification(method, params)
    if (this.alive) send().catch(() => {})
  }

  /** Waits until what the server says makes this true. False if the time ran out first. Rejects if the server ends. */
  async until(holds: () => boolean, ms: number): Promise<boolean> {
    let check = (): void => {}
    const done = new Promise<true>((resolve) => (check = () => void (holds() && resolve(true))))
    this.waiting.add(check)
    check()
    const held = await atMost(ms, unlessAborted(this.over.signal, done)).finally(() => this.waiting.delete(check))
    return Boolean(held)
  }

  private wake(): void {
    for (const check of this.waiting) check()
  }

  private fail(why: string): unknown {
    if (this.alive) this.failure = why
    void this.stop()
    return this.over.signal.reason
  }

  /** It has nothing to save, so it is not asked to shut down. */
  async stop(): Promise<void> {
    this.over.abort(new DshError('lsp-ended', this.failure ?? 'it was stopped'))
    this.rpc?.dispose()
    await (await this.process)?.kill().catch(() => {})
  }
}
