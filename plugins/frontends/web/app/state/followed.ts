// The session on the screen: its log so far, what is streaming, and what the person can do to it.
import type { Json } from 'dsh'
import type { CommandReply, Status } from '../../../../core/control/contract.ts'
import type { Notifications } from '../../../protocol/contract.ts'
import type { Header, LogEvent, Settings } from '../../../../core/session/contract.ts'
import { History } from '../../../../core/session/history.ts'
import { textOf, transcriptWith, type Transcript } from '../../../../core/session/transcript.ts'
import type { Display, Shown } from '../../../../core/ui/contract.ts'
import { foldTrajectory, newTrajectory } from '../trajectory/projection.ts'
import { visible } from '../../../../lib/text.ts'
import { RpcError, type Connection } from './connection.ts'
import { messageOf } from './format.ts'
import type { Route } from './route.ts'

/** `images` are data URLs. */
export type Draft = { text: string; images: string[] }

/** What a session needs of the page around it. */
export interface Page extends Pick<Connection, 'call'> {
  readonly session?: Followed
  draw(): void
  changed(): void
  tell(text: string, isError?: boolean): void
  go(route: Route): void
  open(options: Settings & { id?: string }): Promise<Followed>
  listSessions(): Promise<void>
  restoreDraft(id: string, text: string, images?: readonly string[]): void
}

/** Characters kept of a running call's output. */
const LIVE_OUTPUT = 4000
const STATUS_MS = 150
const ENDS_STREAM = new Set(['assistant/message', 'step/error', 'turn/end'])

export class Followed {
  private readonly history = new History()
  private readonly shown: Record<number, Shown> = {}
  private readonly projection = transcriptWith(this.shown)
  readonly events: readonly LogEvent[] = this.history.events
  readonly trajectory = newTrajectory()
  /** Set once the log has arrived. */
  header?: Header
  status?: Status
  display?: Display
  /** What the agent is busy with, if that is not a step. */
  activity?: string
  busy = false
  /** Why it cannot be read. */
  failure?: string
  /** Why it cannot be changed. */
  readOnly?: string
  stream?: { thinking: string; text: string }
  /** The output of running calls, by id. */
  readonly progress = new Map<string, string>()
  /** The command that is running, and what the last one said. */
  command?: string
  said?: CommandReply
  private statusTimer?: ReturnType<typeof setTimeout>

  constructor(
    private readonly app: Page,
    readonly id: string,
  ) {}

  get transcript(): Transcript {
    return this.history.project(this.projection)
  }

  get takenBack(): ReadonlySet<number> {
    return this.history.takenBack
  }

  get title(): string {
    const first = this.transcript.entries.find((entry) => entry.kind === 'user' && this.isPrompt(entry))
    return first?.kind === 'user' ? textOf(first.content).slice(0, 200) : ''
  }

  /** A subagent's task comes from its parent, and not from a person. */
  isPrompt({ source }: { source: string }): boolean {
    return source === 'user' || Boolean(this.header?.parent)
  }

  /** Also after a reconnect: it asks only for what is missing, and the server sends the streaming reply again. */
  async follow(): Promise<void> {
    const { app, id } = this
    this.stream = undefined
    try {
      const { header } = await app.call('session.follow', { id, after: this.events.length })
      if (header.id !== id) return location.replace(location.hash.replace(id, header.id))
      Object.assign(this, { header, failure: undefined, readOnly: undefined })
      // Drawn before the lock is taken, which reads the log again.
      app.draw()
      this.statusIsStale()
    } catch (error) {
      if (!isOffline(error)) this.failure = messageOf(error)
    }
    app.changed()
  }

  leave(): void {
    clearTimeout(this.statusTimer)
    // If the connection is gone, so is the following.
    this.app.call('session.unfollow', { id: this.id }).catch(() => {})
  }

  receive({ events, shown }: Notifications['session/events']): void {
    Object.assign(this.shown, shown)
    for (const event of events) {
      // An earlier following of this session may still have had events on their way.
      if (event.seq !== this.events.length + 1) continue
      this.history.push(event)
      const card = shown[event.seq]?.card
      if (card || event.type === 'step/start') this.activity = card?.display === 'progress' ? card.title : undefined
      foldTrajectory(this.trajectory, event)
      if (ENDS_STREAM.has(event.type)) this.stream = undefined
      if (event.type === 'tool/result') this.progress.delete(event.data.id)
    }
    if (this.header) this.statusIsStale()
  }

  update(update: Notifications['session/update']['update']): void {
    if (update.type === 'delta' && update.delta.type !== 'call')
      (this.stream ??= { thinking: '', text: '' })[update.delta.type] += update.delta.text
    if (update.type === 'progress')
      this.progress.set(update.call, ((this.progress.get(update.call) ?? '') + update.text).slice(-LIVE_OUTPUT))
    if (update.type === 'notice')
      this.app.tell(visible(update.text), update.tone === 'error' || update.tone === 'warning')
    if (update.type === 'display') this.statusIsStale()
    if (update.type !== 'busy') return
    this.busy = update.busy
    if (!update.busy) this.activity = undefined
    if (this.status) this.status.resumable = false
    this.statusIsStale()
  }

  statusIsStale(): void {
    this.statusTimer ??= setTimeout(() => {
      this.statusTimer = undefined
      void this.readStatus().then(() => this.app.changed())
    }, STATUS_MS)
  }

  /** What could not be sent goes back into the editor. */
  async submit(draft: Draft, as: 'steer' | 'followup' = 'followup'): Promise<void> {
    try {
      const text = draft.text.trim()
      const name = /^\/([^\s/.]+)(?=\s|$)/.exec(text)?.[1]
      if (name === undefined && !text.startsWith('!')) {
        this.said = undefined
        const images = draft.images.map((url) => url.slice(url.indexOf(',') + 1))
        await this.app.call('session.send', { id: this.id, text: draft.text, images, as: this.busy ? as : 'followup' })
        return await this.app.listSessions()
      }
      if (name && !(await this.app.call('session.commands', { id: this.id })).some((one) => one.name === name))
        throw new Error(`There is no command /${name}; see /help.`)
      await this.run(text)
      this.app.restoreDraft(this.id, '', draft.images)
    } catch (error) {
      this.app.restoreDraft(this.id, draft.text, draft.images)
      throw error
    }
  }

  /** Runs a `/command` or a `!command`. */
  async run(text: string): Promise<void> {
    const { app, id } = this
    Object.assign(this, { command: text, said: undefined })
    app.changed()
    try {
      if (text.startsWith('!')) return void (await app.call('session.shell', { id, command: text.slice(1).trim() }))
      const { said } = await app.call('session.send', { id, text })
      if (said?.quit) return app.go({ page: 'start' })
      const next = said?.open ? await app.open({ id: said.open.id, ...said.open.settings }) : this
      if (said?.draft) app.restoreDraft(next.id, said.draft)
      if (said?.text.trim() || said?.choices?.length || said?.secret) next.said = said
    } finally {
      this.command = undefined
      this.progress.delete('!')
      if (app.session === this) this.statusIsStale()
    }
  }

  async answer(question: number, answer: Json): Promise<void> {
    const first = await this.app.call('session.answer', { id: this.id, question, answer })
    if (!first) this.app.tell('That had been answered already, and the first answer stands.')
  }

  async cancel(): Promise<void> {
    const dropped = await this.app.call('session.cancel', { id: this.id })
    const own = dropped.flatMap(({ source, content }) => (source === 'user' ? textOf(content) : []))
    this.app.restoreDraft(this.id, own.join('\n\n'))
  }

  /** Asking takes the session's lock. */
  private async readStatus(): Promise<void> {
    if (this.app.session !== this) return
    const { app, id } = this
    try {
      if (!this.readOnly) {
        this.status = await app.call('session.status', { id })
        Object.assign(this, { busy: this.status.busy, display: this.status.display })
      }
    } catch (error) {
      if (!isOffline(error)) this.readOnly = messageOf(error)
    }
    if (this.readOnly) this.display = await app.call('session.display', { id }).catch(() => this.display)
  }
}

const isOffline = (error: unknown): boolean => error instanceof RpcError && error.code === 'offline'
