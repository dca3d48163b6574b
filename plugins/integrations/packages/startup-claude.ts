// Whether to mount `claude-plugins` at all. Someone who does not use Claude Code pays for one look at a folder.
import { existsSync } from 'node:fs'
import { readText } from 'dsh'
import { statAt, unlessRefused } from '../../lib/files.ts'
import type { Sources } from '../../launch/contract.ts'
import { checkerFor } from '../../safety/trust/checker.ts'
import { pluginsFolder, settingsFiles } from './claude-places.ts'

export function mayEnablePlugins(sources: Sources): boolean {
  if (sources.bare || sources.flags.safeMode || !existsSync(pluginsFolder(sources))) return false
  return Object.values(settingsFiles(sources, checkerFor(sources).project))
    .flat()
    .some((file) => statAt(file)?.isFile() && unlessRefused(() => readText(file))?.includes('enabledPlugins'))
}
