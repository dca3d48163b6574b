// Finds the git folders in the places that commands can write.
import { basename, dirname, join } from 'node:path'
import { changesHeard, FileIndex, type Choose } from '../../lib/file-index.ts'
import { entryAt } from '../../lib/files.ts'
import { pointedAt } from '../../lib/git.ts'
import { outermost, real } from '../../lib/paths.ts'
import type { Boundary } from '../permission/contract.ts'
import { inWritableFolder } from '../permission/zones.ts'
import { textOf } from './files.ts'

const MOST_FOLDERS = 100_000
/** Of the folders that have no watcher, in one scan. */
const MOST_CHECKED = 500

/** The folder that a `.git` link, a `.git` file or a `commondir` leads to. */
export function follow(pointer: string): string {
  const file = real(pointer)
  if (entryAt(file)?.isDirectory()) return file
  return real(pointedAt(pointer, textOf(file)))
}

const holds = (folder: string, name: string): boolean => Boolean(entryAt(join(folder, name)))

export class RepositoryFinder {
  private readonly indexes = new Map<string, FileIndex>()
  private readonly began = Date.now()
  private closed: readonly string[] = []

  /** Does most of the work of the next `find`, with pauses. */
  async catchUp(boundary: Boundary): Promise<void> {
    const indexes = this.indexesFor(boundary)
    if (indexes.some(({ watched }) => watched)) await changesHeard()
    for (const index of indexes) await index.readAll()
  }

  /** `complete` says that no folder was left for a later scan. */
  find(boundary: Boundary, thorough: boolean): { dirs: string[]; complete: boolean } {
    let complete = true
    const [dirs, pointers] = [new Set<string>(), new Set<string>()]
    for (const index of this.indexesFor(boundary)) {
      if (thorough) index.checkAll()
      else if (!index.check(MOST_CHECKED)) complete = false
      index.read()
      for (const path of index.paths()) {
        const folder = dirname(path)
        if (basename(path) === '.git') pointers.add(path)
        else if (holds(folder, 'objects') || holds(folder, 'commondir')) dirs.add(folder)
      }
    }
    for (const target of [...pointers].map(follow)) dirs.add(target)
    // A folder that others share needs no HEAD of its own.
    for (const dir of dirs) if (holds(dir, 'commondir')) dirs.add(follow(join(dir, 'commondir')))
    return { dirs: [...dirs].filter((dir) => inWritableFolder(boundary, dir) && entryAt(dir)?.isDirectory()), complete }
  }

  /** In a tree too large to search whole, a search may find a repository that was there all along. */
  wasMissedEarlier(gitDir: string): boolean {
    return [...this.indexes.values()].some(({ overflows }) => overflows) && (entryAt(gitDir)?.ctimeMs ?? 0) < this.began
  }

  close(): void {
    for (const index of this.indexes.values()) index.close()
    this.indexes.clear()
  }

  private indexesFor({ writable, hidden, tmp, cache }: Boundary): FileIndex[] {
    this.closed = [...hidden, tmp, cache]
    const roots = outermost(writable.filter((path) => path !== tmp && path !== cache))
    const choose: Choose = (path, entry) => {
      if (entry.name === 'HEAD' || (entry.name === '.git' && !entry.isDirectory())) return 'match'
      if (!entry.isDirectory() || this.closed.includes(path)) return
      // In git's own folders only these hold further ones. Any other that is in use is found through its pointer.
      const inGitDir = /\/\.git(\/|$)/.test(dirname(path)) && holds(dirname(path), 'HEAD')
      if (!inGitDir || entry.name === 'modules' || entry.name === 'worktrees') return 'enter'
    }
    for (const root of roots)
      if (!this.indexes.has(root)) this.indexes.set(root, new FileIndex(root, choose, MOST_FOLDERS))
    return roots.map((root) => this.indexes.get(root)!)
  }
}
