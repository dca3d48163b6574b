// The files that one process of a server has open, and the three ways to get their diagnostics for the text sent last.
import { DshError, type Json, type JsonObject } from 'dsh'
import { fieldsOf, listOf } from '../../lib/json.ts'
import { Connection, pathOf, uriOf } from './connection.ts'
import { endingOf, type Found } from './find.ts'
import { natural } from './problems.ts'

interface Document {
  readonly text: string
  readonly version: number
  /** The newest that the server has published. */
  diagnostics?: readonly Json[]
  /** They are for this version. */
  fresh: boolean
}

/** The protocol's FileChangeType: created, changed or deleted. */
export type FileChange = { path: string; type: 1 | 2 | 3 }

const LOADING_MS = 600_000
/** A server that numbers what it publishes is waited for. Any other may keep silent when nothing has changed. */
const PUBLISH_MS = { numbered: 60_000, first: 10_000, later: 5000 }
/** Some publish a file's errors in several rounds, and those of other files afterwards. */
const QUIET_MS = 200
const MOST_ROUNDS = 10
const TSSERVER = 'typescript.tsserverRequest'

export class Documents {
  readonly connection: Connection
  private readonly open = new Map<string, Document>()
  private version = 0
  private published = 0
  private numbered = false

  constructor(private readonly found: Found) {
    this.connection = new Connection(found, (params) => this.receive(params))
  }

  /** With no text, it closes the file. */
  set(path: string, text: string | undefined): void {
    const { connection } = this
    const known = this.open.get(path)
    if (known?.text === text) return
    const uri = uriOf(path)
    if (text === undefined) {
      this.open.delete(path)
      return connection.notify('textDocument/didClose', { textDocument: { uri } })
    }
    const version = ++this.version
    this.open.set(path, { text, version, diagnostics: known?.diagnostics, fresh: false })
    if (known)
      return connection.notify('textDocument/didChange', { textDocument: { uri, version }, contentChanges: [{ text }] })
    const languageId = this.found.language.ids[endingOf(path)] ?? ''
    connection.notify('textDocument/didOpen', { textDocument: { uri, languageId, version, text } })
  }

  /** Tells the server what has happened on disk. */
  changed(changes: readonly FileChange[]): void {
    const { connection } = this
    if (!changes.length) return
    connection.notify('workspace/didChangeWatchedFiles', {
      changes: changes.map(({ path, type }) => ({ uri: uriOf(path), type })),
    })
    const { save } = fieldsOf(connection.capabilities.textDocumentSync)
    for (const { path } of save ? changes : []) {
      const text = this.open.get(path)?.text
      if (text === undefined) continue
      connection.notify('textDocument/didSave', {
        textDocument: { uri: uriOf(path) },
        ...(fieldsOf(save).includeText === true && { text }),
      })
    }
  }

  /** While it loads the project, a server finds no errors and no references. */
  async loaded(): Promise<void> {
    const { connection } = this
    await connection.until(() => !connection.loading, LOADING_MS)
  }

  /** Undefined if the server cannot say. */
  async diagnostics(path: string): Promise<readonly Json[] | undefined> {
    const { connection } = this
    await this.loaded()
    try {
      const commands = listOf(fieldsOf(connection.capabilities.executeCommandProvider).commands)
      if (commands.includes(TSSERVER)) return await this.fromTsserver(path)
      const published = connection.pulls ? undefined : await this.awaitPublished(path)
      // A server may say only after its start that it can be asked.
      if (!connection.pulls) return published
      const { items } = fieldsOf(
        await connection.request('textDocument/diagnostic', { textDocument: { uri: uriOf(path) } }),
      )
      return listOf(items)
    } catch (error) {
      if (error instanceof DshError && error.code === 'lsp-refused') return undefined
      throw error
    }
  }

  /** typescript-language-server publishes with no version and in parts, but passes a question on to tsserver. */
  private async fromTsserver(path: string): Promise<Json[]> {
    const ask = async (name: string): Promise<readonly Json[]> => {
      const params = { command: TSSERVER, arguments: [name, { file: uriOf(path) }] }
      return listOf(fieldsOf(await this.connection.request('workspace/executeCommand', params)).body)
    }
    const all = await Promise.all(['syntacticDiagnosticsSync', 'semanticDiagnosticsSync'].map(ask))
    return all.flat().map((given) => {
      const { start, text = null, code = null, category } = fieldsOf(given)
      const { line, offset } = fieldsOf(start)
      const range = { start: { line: natural(line) - 1, character: natural(offset) - 1 } }
      return { range, code, message: text, severity: category === 'error' ? 1 : 2 }
    })
  }

  private async awaitPublished(path: string): Promise<readonly Json[] | undefined> {
    const { connection } = this
    const document = this.open.get(path)
    if (!document) return
    const { numbered, first, later } = PUBLISH_MS
    const fresh = (): boolean => document.fresh || connection.pulls
    if (!fresh()) await connection.until(fresh, this.numbered ? numbered : this.published ? later : first)
    if (!fresh() && this.numbered) return
    document.fresh = true
    for (let round = 0; round < MOST_ROUNDS && !connection.pulls && this.settled !== this.mark(); round++) {
      const mark = (this.settled = this.mark())
      await connection.until(() => this.mark() !== mark, QUIET_MS)
    }
    return document.diagnostics ?? []
  }

  /** What had been sent and published when the server last fell quiet. */
  private settled = ''
  private mark(): string {
    return `${this.version} ${this.published}`
  }

  private receive({ uri, version, diagnostics }: JsonObject): void {
    const document = this.open.get(pathOf(uri) ?? '')
    if (!document || !Array.isArray(diagnostics)) return
    if (typeof version === 'number') this.numbered = true
    if (typeof version === 'number' && version !== document.version) return
    this.published++
    Object.assign(document, { diagnostics, fresh: true })
  }
}
