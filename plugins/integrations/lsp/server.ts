// A language server for one root. What is known of its files lasts while its processes come and go.
import { DshError } from 'dsh'
import { stampOf, statAt } from '../../lib/files.ts'
import { taskQueue } from '../../lib/waits.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { Allowance } from '../../behaviour/confined/allowance.ts'
import type { Connection } from './connection.ts'
import { readSource, Tree } from './disk.ts'
import { Documents, type FileChange } from './documents.ts'
import type { Found } from './find.ts'
import { checked, pair, type Checked, type Problem } from './problems.ts'

/** Either is undefined where there was, or is, no file. */
export type Edit = { before?: string; after?: string }

interface Batch {
  readonly agent: Agent
  readonly edits: Map<string, Edit>
  done?: Promise<boolean>
}

interface OpenFile {
  text: string
  /** Undefined while the server has not said. */
  last?: Checked
  masked: readonly Problem[]
}

export interface Options {
  readonly confinedOnly: boolean
  readonly waitMs: number
  readonly idleMs: number
  /** What a process keeps from its start. It makes way for another when this changes. */
  limits(): string
  warn(text: string): void
}

/** Each is checked again after every edit. */
const MOST_OPEN = 16
const MOST_MASKED = 2000
const MOST_RESTARTS = 3
const NOT_FOUND = 127

export class Server {
  /** Why it is not started again. */
  abandoned?: string
  usedAt = 0
  private jobs = 0
  private workingSince = 0
  private lastCheckMs = 0
  /** The least recently used comes first. */
  private readonly files = new Map<string, OpenFile>()
  private readonly batches: Batch[] = []
  private readonly inOrder = taskQueue()
  private readonly closed = new AbortController()
  /** One comes back every ten minutes. */
  private readonly restarts = new Allowance(MOST_RESTARTS, 1 / 600)
  private running?: { documents: Documents; tree: Tree; limits: string }
  /** Something has changed since the files were checked. */
  private outdated = false
  private idleTimer?: NodeJS.Timeout

  /** Its processes run as `owner`'s, and end with that agent. */
  constructor(
    readonly owner: Agent,
    readonly found: Found,
    private readonly options: Options,
  ) {}

  get working(): boolean {
    return this.jobs > 0
  }

  /** Its last check took longer than an edit waits, or it has been at work for as long. */
  get slow(): boolean {
    return Math.max(this.lastCheckMs, this.working ? performance.now() - this.workingSince : 0) >= this.options.waitMs
  }

  /** Finds the errors that these edits added, in their own files and in `related`. False if that failed. */
  check(agent: Agent, edits: ReadonlyMap<string, Edit>, related: readonly string[]): Promise<boolean> {
    const last = this.batches.at(-1)
    const follows = ([path, { before }]: [string, Edit]): boolean =>
      !last?.edits.has(path) || last.edits.get(path)!.after === before
    if (last?.agent === agent && [...edits].every(follows)) {
      for (const [path, edit] of edits) last.edits.set(path, { ...(last.edits.get(path) ?? edit), after: edit.after })
      return last.done!
    }
    const batch: Batch = { agent, edits: new Map(edits) }
    this.batches.push(batch)
    const leaveQueue = (): void => void (this.batches[0] === batch && this.batches.shift())
    const work = this.run(async (documents) => {
      leaveQueue()
      await this.checkBatch(documents, batch, related)
    })
    return (batch.done = work.then(
      () => true,
      () => (leaveQueue(), false),
    ))
  }

  /** Brings what is known up to date with the disk. False if that failed. */
  recheck(): Promise<boolean> {
    const work = this.run(async (documents) => {
      documents.changed(await this.follow(documents))
      await this.diagnose(documents)
    })
    return work.then(
      () => true,
      () => false,
    )
  }

  /** Runs requests about a file, once the server has it and the rest of the project as they are now. */
  ask<T>(path: string, text: string, work: (connection: Connection) => Promise<T>): Promise<T> {
    return this.run(async (documents) => {
      const changes = await this.follow(documents)
      this.set(documents, path, text)
      this.closeOldest(documents, 1)
      documents.changed(changes)
      await documents.loaded()
      return work(documents.connection)
    })
  }

  /** The errors that this agent's edits added and that it has not been told of, by file. */
  untold(agent: Agent): [string, Problem[]][] {
    const own = ({ last }: OpenFile): Problem[] => last?.problems.filter(({ untold }) => untold === agent) ?? []
    const all = [...this.files].reverse().map(([path, file]): [string, Problem[]] => [path, own(file)])
    return all.filter(([, problems]) => problems.length)
  }

  /** Whether `untold` is about the files as the server last saw them. */
  get current(): boolean {
    return !this.working && !this.outdated
  }

  close(): Promise<void> {
    this.closed.abort(new DshError('lsp-ended', 'it was stopped'))
    return this.stop()
  }

  private async stop(): Promise<void> {
    const { running } = this
    clearTimeout(this.idleTimer)
    this.running = undefined
    await running?.documents.connection.stop()
  }

  /** One job at a time. One whose process ends under it gets a second. */
  private run<T>(work: (documents: Documents) => Promise<T>): Promise<T> {
    this.usedAt = performance.now()
    if (!this.jobs++) this.workingSince = this.usedAt
    clearTimeout(this.idleTimer)
    const attempt = async (): Promise<T> => {
      try {
        return await work(await this.connect())
      } finally {
        this.noteFailure()
      }
    }
    const again = (error: unknown): Promise<T> =>
      error instanceof DshError && error.code === 'lsp-ended' ? attempt() : Promise.reject(error)
    return this.inOrder(() => attempt().catch(again)).finally(() => {
      if (--this.jobs || !this.running) return
      this.idleTimer = setTimeout(() => void this.stop(), this.options.idleMs).unref()
    })
  }

  private noteFailure(): void {
    const connection = this.running?.documents.connection
    if (!connection || connection.alive) return
    this.running = undefined
    if (connection.exitCode === NOT_FOUND && !this.found.command[0]!.startsWith('/'))
      this.abandoned = 'the image does not have it'
    else if (!this.restarts.spend()) {
      this.abandoned = `it ended ${MOST_RESTARTS + 1} times, and is not started again. The last time, ${connection.failure}`
      this.options.warn(this.abandoned)
    }
  }

  private async connect(): Promise<Documents> {
    const { found, options } = this
    this.noteFailure()
    const limits = JSON.stringify([options.limits(), found.packages.map((path) => stampOf(statAt(path)))])
    if (this.running && this.running.limits !== limits) await this.stop()
    this.closed.signal.throwIfAborted()
    if (this.abandoned) throw new DshError('lsp-ended', this.abandoned)
    if (this.running) return this.running.documents
    const [documents, tree] = [new Documents(found), new Tree(found)]
    this.running = { documents, tree, limits }
    this.outdated = true
    await Promise.all([
      documents.connection.start(this.owner, options.confinedOnly),
      tree.changes(this.owner, this.closed.signal),
    ])
    for (const [path, { text }] of this.files) documents.set(path, text)
    return documents
  }

  /** Takes in what others have changed, except in files whose edits are still to be checked. */
  private async follow(documents: Documents, batch?: Batch): Promise<FileChange[]> {
    const changes = (await this.running?.tree.changes(this.owner, this.closed.signal)) ?? []
    const edited = (path: string): boolean => [batch, ...this.batches].some((one) => one?.edits.has(path))
    for (const [path, file] of new Map(this.files)) {
      const text = edited(path) ? file.text : (await readSource(this.owner, path))?.text
      if (text !== file.text && !edited(path)) this.set(documents, path, text)
    }
    this.outdated ||= changes.some(({ path }) => !batch?.edits.has(path) && !this.files.has(path))
    return changes
  }

  private set(documents: Documents, path: string, text: string | undefined): void {
    const file = this.files.get(path)
    this.outdated ||= file?.text !== text
    this.files.delete(path)
    if (text !== undefined) this.files.set(path, Object.assign(file ?? { masked: [] }, { text }))
    documents.set(path, text)
  }

  private closeOldest(documents: Documents, needed: number): void {
    const waits = ({ last }: OpenFile): boolean => Boolean(last?.problems.some(({ untold }) => untold))
    for (const [path, file] of [...this.files].slice(0, -Math.max(needed, MOST_OPEN)))
      if (!waits(file)) this.set(documents, path, undefined)
  }

  /** The server is shown the old texts first, so that the errors of both versions come from the same state of the rest. */
  private async checkBatch(documents: Documents, batch: Batch, related: readonly string[]): Promise<void> {
    const { agent, edits } = batch
    const changes = await this.follow(documents, batch)
    for (const path of related) {
      if (this.files.has(path) || [batch, ...this.batches].some((one) => one.edits.has(path))) continue
      this.set(documents, path, (await readSource(agent, path))?.text)
    }
    for (const [path, { before }] of edits) this.set(documents, path, before)
    this.closeOldest(documents, edits.size)
    documents.changed(changes.filter(({ path }) => !edits.has(path)))
    await this.diagnose(documents)

    const began = performance.now()
    // A file that is moved takes its errors along.
    const moved = [...edits].flatMap(
      ([path, { after }]) => (after === undefined && this.files.get(path)?.last?.problems) || [],
    )
    for (const [path, { before, after }] of edits) {
      this.set(documents, path, after)
      if (before === undefined && after !== undefined)
        Object.assign(this.files.get(path)!, { last: checked('', []), masked: moved })
    }
    documents.changed(
      [...edits].map(([path, { before, after }]) => ({
        path,
        type: after === undefined ? 3 : before === undefined ? 1 : 2,
      })),
    )
    await this.diagnose(documents, agent)
    this.lastCheckMs = performance.now() - began
  }

  /** What is new is put down to `editor`. With none, it is somebody else's doing. */
  private async diagnose(documents: Documents, editor?: Agent): Promise<void> {
    if (!this.outdated) return
    const paths = [...this.files.keys()]
    const answers = await Promise.all(paths.map((path) => documents.diagnostics(path)))
    paths.forEach((path, at) => {
      const file = this.files.get(path)!
      const [before, answer] = [file.last, answers[at]]
      const now = (file.last = answer && checked(file.text, answer))
      if (!before || !now) return
      const pairs = pair(before, now, file.masked)
      for (const problem of now.problems) {
        const { added, untold } = pairs.get(problem) ?? { added: Boolean(editor), untold: editor }
        Object.assign(problem, { added, untold })
      }
      const left = new Set(pairs.values())
      file.masked = [...file.masked, ...before.problems]
        .filter((old) => !left.has(old) && !old.added)
        .slice(0, MOST_MASKED)
    })
    // A syntax error hides other errors, which are not new when they come back.
    const files = [...this.files.values()]
    if (!files.some(({ last }) => last?.problems.some(({ added }) => added))) for (const file of files) file.masked = []
    this.outdated = false
  }
}
