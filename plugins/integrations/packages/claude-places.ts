// Where Claude Code keeps its settings and its plugins.
import { join, resolve } from 'node:path'
import type { Kernel } from 'dsh'
import { expandHome } from '../../lib/paths.ts'

type Host = Pick<Kernel, 'env' | 'dirs'>

const NAMES = ['settings.json', 'settings.local.json']

const moved = (path: string | undefined, { dirs }: Host): string | undefined =>
  path && resolve(dirs.home, expandHome(path, dirs.home))

const configFolder = (host: Host): string => moved(host.env.CLAUDE_CONFIG_DIR, host) || join(host.dirs.home, '.claude')

export const pluginsFolder = (host: Host): string =>
  moved(host.env.CLAUDE_CODE_PLUGIN_CACHE_DIR, host) || join(configFolder(host), 'plugins')

/** In each list, a later file takes precedence. */
export const settingsFiles = (host: Host, project: string): { user: string[]; project: string[] } => ({
  user: NAMES.map((name) => join(configFolder(host), name)),
  project: project === host.dirs.home ? [] : NAMES.map((name) => join(project, '.claude', name)),
})
