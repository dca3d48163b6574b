// Which server takes a file, from which root, and which servers a folder has use for.
import { dirname, extname, join } from 'node:path'
import type { JsonObject, Kernel } from 'dsh'
import { entriesIn, statAt } from '../../lib/files.ts'
import { repositoryRoot } from '../../lib/git.ts'
import { foldersUp, real, within } from '../../lib/paths.ts'
import type { Language, Search } from './languages.ts'

/** A server that can be started. */
export interface Found {
  readonly language: Language
  readonly root: string
  readonly command: readonly string[]
  readonly settings: JsonObject
  readonly packages: readonly string[]
}

export interface Workspace extends Omit<Search, 'folders'> {
  readonly cwd: string
  /** No root lies above this. */
  readonly top: string
}

/** How much is listed to learn a workspace's languages. The first request waits for it. */
const MOST_FOLDERS = 40
const MOST_ENTRIES = 500
const NO_SOURCE = /^(\.|(node_modules|vendor|venv|target|dist|build)$)/

export const endingOf = (path: string): string => extname(path).toLowerCase()

export function workspaceAt(kernel: Kernel, folder: string, container: boolean): Workspace {
  const cwd = real(folder)
  return { kernel, container, cwd, top: repositoryRoot(cwd) ?? cwd }
}

export function findServer(workspace: Workspace, language: Language, path: string): Found | undefined {
  const { cwd, top } = workspace
  const above = foldersUp(dirname(path)).filter((folder) => within(top, folder))
  const marked = language.roots.map((names) => above.find((folder) => names.some((name) => statAt(join(folder, name)))))
  const root = marked.find(Boolean) ?? (within(cwd, path) ? cwd : top)
  const search = { ...workspace, folders: above.filter((folder) => within(folder, root)) }
  // A package of a monorepo may have the server, though the root is higher up.
  const command = language.command({ ...search, folders: above })
  if (!command) return
  const [settings, packages] = [language.settings?.(search) ?? {}, language.packages?.(search) ?? []]
  return { language, root, command, settings, packages }
}

/** For each language, a file of it, or a name for one beside a mark of its root. It looks only near the top. */
export function samplesIn(folder: string, languages: readonly Language[]): Map<Language, string> {
  const samples = new Map<Language, string>()
  const folders = [folder]
  let seen = 0
  for (const at of folders) {
    if (seen > MOST_ENTRIES) break
    for (const entry of entriesIn(at)) {
      const { name } = entry
      seen++
      if (entry.isDirectory()) {
        if (folders.length < MOST_FOLDERS && !NO_SOURCE.test(name)) folders.push(join(at, name))
        continue
      }
      const ending = endingOf(name)
      for (const language of languages) {
        if (samples.has(language)) continue
        if (language.ids[ending]) samples.set(language, join(at, name))
        else if (language.roots.some((names) => names.includes(name)))
          samples.set(language, join(at, `file${Object.keys(language.ids)[0]}`))
      }
    }
  }
  return samples
}

/** Whether the workspace has a language whose server is known to be installed. */
export function hasServer(workspace: Workspace, languages: readonly Language[]): boolean {
  return [...samplesIn(workspace.cwd, languages)].some(([language, path]) =>
    findServer(workspace, language, path)?.command[0]?.startsWith('/'),
  )
}
