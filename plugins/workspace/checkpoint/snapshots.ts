// Takes one tree's snapshots, one at a time, reading only the files that have changed.
import { readFileSync, realpathSync } from 'node:fs'
import { join } from 'node:path'
import { DshError, type Kernel } from 'dsh'
import { changesHeard } from '../../lib/file-index.ts'
import { within } from '../../lib/paths.ts'
import { countdown, taskQueue } from '../../lib/waits.ts'
import { ifThere, TimeSlice, withRegular } from './disk.ts'
import { Repositories } from './repository.ts'
import { hashOf, isLost, type Entry, type Store } from './store.ts'
import { Indexes } from './tracked.ts'
import { FILE_COST, idOf, MEGABYTE, Walk, type Earlier, type WalkState, type Item, type Limits } from './walk.ts'
import { Watchers } from './watchers.ts'

/** The index is rewritten once this many bytes were read that it could have spared the next process. */
const INDEX_AFTER = 4 * MEGABYTE
const RENEW_MS = 1000
const IGNORED_BYTES = 128 * MEGABYTE

export const realBytes = (path: string): string => ifThere(() => realpathSync.native(path, 'latin1')) ?? path

export interface TakeOptions {
  /** What this snapshot holds is recorded again, even if it has come to be ignored. */
  readonly since?: string
  /** Look at every file, and not only at those that a watcher has named. */
  readonly thorough?: boolean
}

export class Snapshots {
  private readonly state: WalkState
  private readonly index: string
  private last?: Item
  private unindexed = 0
  private renewed = 0
  private readonly inOrder = taskQueue()
  /** Why this tree has none. Finding that out can take a while, so it is not done twice. */
  private off?: DshError

  /** `root` has its links resolved, and is in bytes. */
  constructor(
    dirs: Kernel['dirs'],
    readonly store: Store,
    readonly root: string,
    private readonly limits: Limits,
  ) {
    const data = realBytes(dirs.data)
    const excluded = new Set([data, `${data}/snapshots`, `${data}/sessions`, realBytes(dirs.cache)])
    const repositories = new Repositories()
    const [indexes, watchers] = [new Indexes(repositories), new Watchers()]
    this.state = { limits, excluded, repositories, indexes, watchers, unseen: new Set(), ignoredBytes: IGNORED_BYTES }
    this.index = join(store.dir, `index-${hashOf(root).slice(0, 12)}`)
    if (within(root, realBytes(dirs.home))) {
      this.off = new DshError('snapshots-off', "the workspace holds your home folder; start dsh in a project's folder")
    }
  }

  /** The tree is large and cannot be watched, so each snapshot walks all of it. */
  get unwatchable(): boolean {
    const { wanted, failed } = this.state.watchers
    return wanted && failed
  }

  get watched(): boolean {
    return this.state.watchers.wanted && !this.unwatchable
  }

  get unseen(): string[] {
    return [...this.state.unseen]
  }

  take(signal: AbortSignal, options: TakeOptions = {}): Promise<string> {
    return this.inOrder(() => this.takeNow(signal, options))
  }

  close(): void {
    this.state.watchers.reset()
  }

  private async takeNow(signal: AbortSignal, { since, thorough }: TakeOptions): Promise<string> {
    if (this.off) throw this.off
    signal.throwIfAborted()
    const { store, limits, state } = this
    const { watchers } = state
    let late = false
    let stopClock: (() => void) | undefined
    // Most snapshots end before their first pause, and so need no timer.
    function throwIfAborted(): void {
      signal.throwIfAborted()
      stopClock ??= countdown(limits.maxSeconds * 1000, () => (late = true))
      const slow = `a snapshot took over ${limits.maxSeconds} s; raise plugins.checkpoint.config.maxSeconds`
      if (late) throw new DshError('snapshots-off', slow)
    }
    try {
      if (watchers.count) await changesHeard()
      const slice = new TimeSlice({ throwIfAborted })
      let old = this.last ?? this.readIndex()
      // What is remembered as stored is so only while its snapshot is kept.
      const due = thorough || Date.now() - this.renewed > RENEW_MS
      if (due) this.renewed = Date.now()
      if (old && due && !store.renewRoot(idOf(old), 'tree')) old = undefined
      // An event that was lost may have been a folder's removal, which leaves its watcher dead.
      if (watchers.flooded() || watchers.failed) watchers.reset()
      const walk = new Walk(state, slice, !watchers.count ? 'none' : thorough ? 'ignored' : 'all')
      let root = await walk.workspace(this.root, old, this.earlier(since))
      if (walk.sawLink) root = await new Walk(state, slice, 'none').workspace(this.root, old, this.earlier(since))
      if (!idOf(root)) await this.save(this.root, root, slice)
      if (idOf(root) !== (old && idOf(old))) store.addRoot(idOf(root), 'tree')
      this.last = root
      if (this.unindexed > INDEX_AFTER && (thorough || !this.watched)) this.writeIndex(root)
      return idOf(root)
    } catch (error) {
      watchers.reset()
      if (error instanceof DshError && error.code === 'snapshots-off') this.off = error
      throw error
    } finally {
      stopClock?.()
    }
  }

  /** Stores a folder's new files, and then the folder. */
  private async save(path: string, parent: Item, slice: TimeSlice): Promise<void> {
    const { store, limits } = this
    const { items } = parent.folder!
    for (const item of items) {
      if (!('id' in item.entry) || item.entry.id) continue
      if (slice.due) await slice.rest()
      const full = `${path}/${item.name}`
      if (item.folder) {
        await this.save(full, item, slice)
        continue
      }
      const id = withRegular(full, limits.maxFileMegabytes * MEGABYTE, (fd) => store.putFile(fd), true)
      if (id) item.entry.id = id
      else item.entry = { kind: 'skipped', why: 'unreadable', stamp: '' }
      this.unindexed += FILE_COST + (item.size ?? 0)
    }
    Object.assign(parent.entry, { id: store.put(JSON.stringify(items.map(({ name, entry }) => [name, entry]))) })
  }

  private earlier(id: string | undefined): Earlier {
    let entries: Map<string, Entry> | undefined
    const found = new Map<string, ReturnType<Earlier>>()
    return (name) => {
      try {
        entries ??= id ? this.store.tree(id) : new Map()
      } catch (error) {
        if (!isLost(error)) throw error
        entries = new Map()
      }
      const entry = entries.get(name)
      if (entry && !found.has(name)) {
        found.set(name, { entry, inside: this.earlier(entry.kind === 'folder' ? entry.id : undefined) })
      }
      return found.get(name)
    }
  }

  /** The index only saves time, so one that fails its checksum is ignored. */
  private readIndex(): Item | undefined {
    const bytes = ifThere(() => readFileSync(this.index))
    const body = bytes?.subarray(41)
    return body && hashOf(body) === bytes?.toString('latin1', 0, 40) ? (JSON.parse(body.toString()) as Item) : undefined
  }

  private writeIndex(root: Item): void {
    const body = JSON.stringify(root)
    this.store.write(this.index, `${hashOf(body)}\n${body}`)
    this.unindexed = 0
  }
}
