// What is on disk: a file's text, and which of a project's files have changed.
import { setImmediate as nextTurn } from 'node:timers/promises'
import { stampOf, statAt } from '../../lib/files.ts'
import { decodeFile } from '../../lib/text-file.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { isHidden } from '../../workspace/fs/listing.ts'
import { readBytes } from '../../workspace/fs/snapshot.ts'
import type { FileChange } from './documents.ts'
import { endingOf, type Found } from './find.ts'

const LARGEST_FILE = 2 << 20
const MOST_FILES = 30_000
const FILES_AT_ONCE = 500
/** The endings of the files that configure projects. */
const CONFIG = ['.json', '.toml', '.mod', '.work', '.sum', '.lock', '.cfg']

/** `text` is undefined if there is no such file. Undefined for one that may not be read, or is not fit for a server. */
export async function readSource(agent: Agent, path: string): Promise<{ text?: string } | undefined> {
  const fs = agent.scope.get('fs')
  if (!fs || (await isHidden(agent, path))) return
  try {
    const info = await fs.stat(agent, path)
    if (!info) return {}
    if (info.kind !== 'file' || info.size > LARGEST_FILE) return
    const text = decodeFile(await readBytes(fs, agent, path, 0, info.size))?.text
    return text === undefined ? undefined : { text }
  } catch {
    return undefined
  }
}

/** Most servers leave it to their client to notice changes. Looking when it matters misses none, as a watcher can. */
export class Tree {
  private stamps?: Map<string, string>

  constructor(private readonly found: Found) {}

  /** Since the last call, leaving out what ignore files name. */
  async changes(agent: Agent, signal: AbortSignal): Promise<FileChange[]> {
    const { root, language } = this.found
    const [before, now] = [this.stamps, new Map<string, string>()]
    for await (const path of agent.scope.get('fs')?.walk(agent, root, signal) ?? []) {
      const ending = endingOf(path)
      if (!language.ids[ending] && !CONFIG.includes(ending)) continue
      now.set(path, stampOf(statAt(path)))
      if (now.size === MOST_FILES) break
      if (now.size % FILES_AT_ONCE === 0) await nextTurn()
    }
    this.stamps = now
    if (!before) return []
    return [...new Set([...before.keys(), ...now.keys()])]
      .filter((path) => before.get(path) !== now.get(path))
      .map((path) => ({ path, type: !now.has(path) ? 3 : before.has(path) ? 2 : 1 }))
  }
}
