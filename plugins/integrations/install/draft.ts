// A package that has been fetched and checked, and that no row names yet.
import { rmSync } from 'node:fs'
import { basename, join } from 'node:path'
import { DshError } from 'dsh'
import { textAt } from '../../lib/files.ts'
import { fieldsOf, listOf, parseJson } from '../../lib/json.ts'
import { within } from '../../lib/paths.ts'
import { listed } from '../../lib/text.ts'
import { examine, type Found } from './describe.ts'
import { fetchPackage, manifestIn, type Exact } from './fetch.ts'
import { filesIn } from './installed.ts'
import type { Job } from './programs.ts'
import type { Source } from './source.ts'
import { keep, newDraft } from './store.ts'
import type { Target } from './target.ts'

export interface Draft extends Exact {
  readonly folder: string
  readonly found: Found
  readonly notes: readonly string[]
  /** Moves it into the store. */
  keep(): void
}

/** Only running a module could show that it is a plugin, but one that has none of these is a wrong name. */
const SIGNS = /["']dsh["']|dsh-plugin|\bctx\b|(?<![.\w])apply\b|exports\.apply\b/

function whyEmpty(folder: string, { problems }: Found): string {
  const { plugins } = fieldsOf(parseJson(textAt(join(folder, '.claude-plugin/marketplace.json'))))
  const folders = listOf(plugins)
    .map((one) => fieldsOf(one).source)
    .filter((path) => typeof path === 'string')
  if (folders.length) return `it is a list of packages; name one by adding #path:FOLDER, of ${listed(folders, 30)}`
  const { main, exports, scripts } = manifestIn(folder)
  if ((main || exports) && scripts)
    return 'the file that its package.json names is missing, and dsh runs no build; it can name a TypeScript file'
  return ['it has no plugin, and no skills, commands, agents, hooks or MCP servers', ...problems].join('\n')
}

/** Whatever is not kept is removed by the next `sweep`. */
export async function prepare(job: Job, target: Target, source: Source, exact?: Exact): Promise<Draft> {
  const { composer, dir, file } = target
  const { dirs } = job.kernel
  const draft = newDraft(dirs)
  const [folder, work, notes] = [filesIn(draft), join(draft, 'work'), [] as string[]]
  const { pin, dependencies } = await fetchPackage(job, { source, dir, work, into: folder, exact, notes })
  rmSync(work, { recursive: true, force: true })

  const found = examine(composer, folder, source.name)
  const { name, code, content } = found
  if (!code && !content) throw new DshError('install', whyEmpty(folder, found))
  const bundled = code ? await composer.verify(folder, folder) : []
  const outside = bundled.find((path) => !within(folder, path) && basename(path) !== 'package.json')
  if (outside) throw new DshError('install', `it imports ${outside}, which is outside the package`)
  const own = bundled.filter((path) => within(folder, path) && !within(join(folder, 'node_modules'), path))
  if (code && !content && !own.some((path) => SIGNS.test(textAt(path))))
    throw new DshError('install', 'it looks like a library; a plugin imports "dsh" or has the keyword "dsh-plugin"')
  job.signal.throwIfAborted()
  const installed = { use: source.use, pin, name, code, content }
  return { pin, dependencies, folder, found, notes, keep: () => keep(dirs, draft, installed, file.path) }
}
