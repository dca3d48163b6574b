// The paths below a folder that pass a test, kept up to date without walking the tree again.
import { watch, type Dirent, type FSWatcher } from 'node:fs'
import { entriesIn, entryAt, settledStamp, stampOf, textAt, unlessRefused } from './files.ts'

/** `match` lists the entry, `enter` looks inside a folder, and nothing passes it over. */
export type Choose = (path: string, entry: Dirent, depth: number) => 'match' | 'enter' | undefined

interface Folder {
  readonly path: string
  readonly depth: number
  /** Undefined until it has been read, or if it changed so recently that another change could leave the same times. */
  stamp?: string
  inode?: number
  watcher?: FSWatcher
  children: string[]
}

/** This many folders are quicker to stat than to watch. */
const SMALL_TREE = 48

/** A quarter of Linux's allowance, since editors and dev servers need theirs. Elsewhere events come too late to rely on. */
export const watchAllowance = (): number => Number(textAt('/proc/sys/fs/inotify/max_user_watches')) / 4

/** Resolves once watchers have heard of every change made before the call, which takes one whole poll for events. */
export const changesHeard = (): Promise<void> => new Promise((heard) => setImmediate(() => setImmediate(heard)))

/** Links are listed if they match, and never followed. */
export class FileIndex {
  /** Goes up whenever `paths` may have changed. */
  version = 0
  private readonly folders = new Map<string, Folder>()
  private readonly matches = new Map<string, string[]>()
  /** To be read, shallowest first. */
  private readonly stale = new Set<Folder>()
  /** Least recently checked first. */
  private readonly unwatched = new Set<Folder>()
  /** Those that were left out because of `maxFolders`. */
  private readonly overflowing = new Set<Folder>()
  private allowance?: number

  constructor(
    readonly root: string,
    private readonly choose: Choose,
    private readonly maxFolders: number,
  ) {
    this.add(root, 0)
  }

  /** Some folders are left out, because there are more than `maxFolders`. */
  get overflows(): boolean {
    return this.overflowing.size > 0
  }

  /** Without watchers, there is no need to wait for `changesHeard`. */
  get watched(): boolean {
    return this.unwatched.size < this.folders.size
  }

  paths(): string[] {
    return [...this.matches.values()].flat()
  }

  /** Looks for changes in the folders that have no watcher, or in `most` of them, taking turns. False if some remain. */
  check(most = Infinity): boolean {
    let left = Math.min(most, this.unwatched.size)
    for (const folder of this.unwatched) {
      if (left-- <= 0) break
      this.unwatched.delete(folder)
      this.unwatched.add(folder)
      this.compare(folder)
    }
    return this.unwatched.size <= most
  }

  /** Looks for the changes that a watcher can miss, such as another machine's on a shared disk. */
  checkAll(): void {
    for (const folder of this.folders.values()) this.compare(folder)
    for (const folder of this.overflowing) this.stale.add(folder)
  }

  /** Reads the folders that are new or have changed, or `most` of them. False if some remain. */
  read(most = Infinity): boolean {
    for (const folder of this.stale) {
      if (most-- <= 0) return false
      this.stale.delete(folder)
      this.list(folder)
    }
    return true
  }

  /** `read`, with pauses in which the process can do other work. */
  async readAll(): Promise<void> {
    while (!this.read(200)) await new Promise((paused) => setImmediate(paused))
  }

  close(): void {
    this.remove(this.root)
  }

  private compare(folder: Folder): void {
    if (folder.stamp !== stampOf(entryAt(folder.path))) this.stale.add(folder)
  }

  private add(path: string, depth: number): void {
    const folder = { path, depth, children: [] }
    this.folders.set(path, folder)
    this.stale.add(folder)
    this.unwatched.add(folder)
  }

  private remove(path: string): void {
    const folder = this.folders.get(path)
    if (!folder) return
    folder.watcher?.close()
    this.folders.delete(path)
    for (const set of [this.stale, this.unwatched, this.overflowing]) set.delete(folder)
    if (this.matches.delete(path)) this.version++
    for (const child of folder.children) this.remove(child)
  }

  /** A watcher stays with a folder that is moved or removed, so the path gets a new one each time that it is read. */
  private watch(folder: Folder): void {
    const old = folder.watcher
    const mayWatch =
      old ||
      (this.folders.size > SMALL_TREE &&
        this.folders.size - this.unwatched.size < (this.allowance ??= watchAllowance()))
    const changed = (event: string): void => void (event === 'rename' && this.stale.add(folder))
    folder.watcher =
      mayWatch && folder.depth ? unlessRefused(() => watch(folder.path, { persistent: false }, changed)) : undefined
    folder.watcher?.on('error', () => this.stale.add(folder))
    old?.close()
    if (folder.watcher) this.unwatched.delete(folder)
    else this.unwatched.add(folder)
  }

  private list(folder: Folder): void {
    // Watched before it is read, so that no change falls between the two.
    this.watch(folder)
    const stats = entryAt(folder.path)
    folder.stamp = stats && settledStamp(stats)
    // Another folder has been moved here, so nothing that is known below it holds.
    if (folder.inode !== stats?.ino) for (const child of folder.children) this.remove(child)
    folder.inode = stats?.ino

    const entries = stats?.isDirectory() ? entriesIn(folder.path) : []
    const [matches, children] = [[] as string[], new Set<string>()]
    for (const entry of entries) {
      const path = `${folder.path === '/' ? '' : folder.path}/${entry.name}`
      const choice = this.choose(path, entry, folder.depth + 1)
      if (choice === 'match') matches.push(path)
      if (choice === 'enter' && entry.isDirectory()) children.add(path)
    }
    if (matches.join('\0') !== (this.matches.get(folder.path) ?? []).join('\0')) this.version++
    if (matches.length) this.matches.set(folder.path, matches)
    else this.matches.delete(folder.path)

    for (const child of folder.children) if (!children.has(child)) this.remove(child)
    folder.children = [...children]
    this.overflowing.delete(folder)
    for (const child of children) {
      if (this.folders.has(child)) continue
      if (this.folders.size < this.maxFolders) this.add(child, folder.depth + 1)
      else this.overflowing.add(folder)
    }
  }
}
