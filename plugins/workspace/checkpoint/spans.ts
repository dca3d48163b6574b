// What the log says of the stretches in which a session changed files.
import type { LogEvent, Projection } from '../../core/session/contract.ts'
import type { Author, TreeSnapshot } from './contract.ts'

/** It has a list of `changes`, or snapshots around it, or a `problem`. */
export interface Span {
  readonly seq: number
  readonly by: Author
  readonly changes?: string
  /** The way from the workspace to the folder that its snapshots are of. */
  readonly root?: string
  readonly start?: string
  /** For one that was cut short, the next snapshot that there is. */
  end?: string
  /** It was cut short, and this is the last moment at which its turn is known to have been running. */
  alive?: number
  /** Why nothing is known of it. */
  readonly problem?: string
  /** The ignored folders in which no change could be seen. */
  readonly unseen?: readonly string[]
}

class Spans {
  private readonly done: Span[] = []
  /** All that changes until this ends is the turn's: a whole turn in format 1, and otherwise a run of commands. */
  private run?: Span
  /** The last snapshot that was logged, against which a call that is cut short is compared. */
  private base?: TreeSnapshot
  /** The calls with side effects that have begun and not ended. */
  private readonly calls = new Map<string, { seq: number; time: number }>()
  /** Those that were cut short, and have met no later snapshot. */
  private unended: Span[] = []
  /** The turn's first call with side effects, until something shows that snapshots are being taken. */
  private unrecorded?: number
  private recorded = false

  all(): Span[] {
    return [...this.done, ...this.open()].sort((a, b) => a.seq - b.seq)
  }

  apply({ seq, time, type, data }: LogEvent): void {
    if (type.startsWith('checkpoint/')) [this.recorded, this.unrecorded] = [true, undefined]
    switch (type) {
      case 'tool/start':
        // One that can be run again acts only through other calls.
        if (!data.resumable) this.calls.set(data.id, { seq, time })
        if (!data.resumable && !this.recorded) this.unrecorded ??= seq
        return this.alive(time)
      case 'step/start':
      case 'assistant/message':
        this.calls.clear()
        return this.alive(time)
      case 'tool/result':
        // One with no duration was written afterwards, for a call that a crash cut off.
        if (data.ms === undefined) return
        // The calls that it made have ended with it.
        for (const id of this.calls.keys()) if (`${id}.`.startsWith(`${data.id}.`)) this.calls.delete(id)
        return this.alive(time)
      case 'question/ask':
        return void (data.live || this.calls.delete(data.call ?? ''))
      case 'checkpoint/start':
        this.noteSnapshot(data.version === 2 ? data.whole : { root: '', tree: data.snapshot })
        if (data.version === 1) this.run = { seq, by: 'command', root: '', start: data.snapshot, alive: time }
        else if (data.unseen) this.done.push({ seq, by: 'command', unseen: data.unseen })
        return
      case 'checkpoint/before':
        this.noteSnapshot(data.whole)
        if (data.run) this.run = { seq, by: 'run', root: data.whole.root, start: data.whole.tree, alive: time }
        return
      case 'checkpoint/change':
        this.base = data.whole ?? this.base
        if (data.by === 'run' && data.whole) this.run = undefined
        return void (data.changes && this.done.push({ seq, by: data.by, changes: data.changes }))
      case 'checkpoint/end':
        if (data.version === 1 && this.run) this.done.push({ ...this.run, end: data.snapshot, alive: undefined })
        this.run = undefined
        return
      case 'checkpoint/skip':
        // The snapshot at the end of a turn in format 1 can still be made up for.
        return void ((data.version === 1 && this.run) || this.done.push({ seq, by: 'command', problem: data.reason }))
      case 'turn/start':
      case 'turn/resume':
      case 'turn/end': {
        const open = this.open()
        this.done.push(...open)
        this.unended.push(...open.filter(({ start }) => start))
        ;[this.run, this.base, this.unrecorded, this.recorded] = [undefined, undefined, undefined, false]
        this.calls.clear()
      }
    }
  }

  private open(): Span[] {
    const { run, base, unrecorded } = this
    const [call] = this.calls.values()
    if (run) return [run]
    if (unrecorded !== undefined) return [{ seq: unrecorded, by: 'command', problem: '' }]
    if (!call || !base) return []
    // It stands after all that the calls before it have logged.
    const seq = Math.max(call.seq, this.done.at(-1)?.seq ?? 0) + 0.5
    return [{ seq, by: 'unsure', root: base.root, start: base.tree, alive: call.time }]
  }

  private alive(time: number): void {
    if (this.run) this.run.alive = time
  }

  private noteSnapshot(snapshot: TreeSnapshot): void {
    this.base = snapshot
    for (const span of this.unended) if (span.root === snapshot.root) span.end = snapshot.tree
    this.unended = this.unended.filter(({ end }) => !end)
  }
}

/** Files do not go back with the conversation, so this reads what was taken back too. */
export const spans: Projection<Spans> = {
  everything: true,
  init: () => new Spans(),
  apply: (state, event) => state.apply(event),
}
