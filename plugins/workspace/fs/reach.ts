// What a search covers: its folder, and then what links below it lead to. Each file is given once.
import { basename, dirname, join, relative } from 'node:path/posix'
import type { Context } from 'dsh'
import { within } from '../../lib/paths.ts'
import { listed } from '../../lib/text.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import type { FileInfo, Fs } from './contract.ts'
import { isHidden, pathWriter } from './listing.ts'

const MOST_LINKS = 200
/** After this many files behind one link, it is cheaper to start the walk again without it. */
const MOST_PASSED = 2000

/** A file or folder by its real `path`, and the path by which the search came to it. */
export interface Place {
  path: string
  via: string
  kind: FileInfo['kind']
}

export interface Filter {
  /** Takes a path relative to the folder searched. */
  matches(path: string): boolean
  /** It looks at folders' names too, so a file may match under one of its paths and not under another. */
  byFolder: boolean
}

export class Reach {
  private readonly given = new Set<string>()
  private readonly skipped: string[] = []
  /** The real files and folders that a walk has met. */
  private readonly covered = new Set<string>()
  private readonly walked = new Set<string>()
  private links = 0

  private constructor(
    private readonly fs: Fs,
    private readonly call: ToolCall,
    private readonly root: Place,
    private readonly workspace: string,
    private readonly written: (path: string) => string,
    private readonly filter?: Filter,
  ) {}

  static async of(
    ctx: Context<'fs'>,
    call: ToolCall,
    { path, kind }: Omit<Place, 'via'>,
    filter?: Filter,
  ): Promise<Reach> {
    const [workspace, written] = [await ctx.fs.realpath(call.agent, '.', call), await pathWriter(ctx, call.agent)]
    return new Reach(ctx.fs, call, { path, via: path, kind }, workspace, written, filter)
  }

  /** Most folders have no links, which is found out while the caller searches the folder itself. */
  async *places(): AsyncGenerator<Place> {
    const { fs, root } = this
    const { agent, signal } = this.call
    if (root.kind !== 'directory') return yield root
    const done = new AbortController()
    // If it fails, the walks below find the links or report the cause.
    const linked = fs.hasLinks?.(agent, root.path, AbortSignal.any([signal, done.signal])).catch(() => true)
    try {
      yield root
      if ((await linked) === false) return
    } finally {
      done.abort()
    }
    const folders = [root]
    for (const folder of folders) {
      for (const { link, path } of await this.linksIn(folder)) {
        const via = folder.via + link.slice(folder.path.length)
        const kind = (await fs.stat(agent, path).catch(() => undefined))?.kind
        if (!kind || (kind !== 'directory' && !this.wants(via)) || (await isHidden(agent, link))) continue
        const inside = [root.path, this.workspace].some(
          (top) => within(top, path) && !/(^|\/)\.git(\/|$)/.test(relative(top, path)),
        )
        if (!inside || (await isHidden(agent, path))) {
          this.skipped.push(this.written(via))
          continue
        }
        const place = { path, via, kind }
        const known = this.covered.has(path) || folders.some((one) => one.path === path)
        if (!known || (kind === 'directory' ? this.filter?.byFolder : this.filter)) yield place
        if (!known && kind === 'directory') folders.push(place)
      }
    }
  }

  async *filesOf({ path, kind }: Place): AsyncGenerator<string> {
    if (kind !== 'directory') return yield path
    for await (const file of this.fs.walk(this.call.agent, path, this.call.signal)) {
      for (let at = file; at !== path && !this.covered.has(at); at = dirname(at)) this.covered.add(at)
      yield file
    }
    this.covered.add(path)
    this.walked.add(path)
  }

  /** The name under which to show a file of this place, unless it is filtered out, hidden or has been shown. */
  async take(place: Place, path: string): Promise<string | undefined> {
    const via = place.via + path.slice(place.path.length)
    if (this.given.has(path) || !this.wants(via)) return
    for (const name of new Set([path, via])) if (await isHidden(this.call.agent, name)) return
    this.given.add(path)
    return this.written(via)
  }

  /** A program expects nothing but results. */
  notes(): string[] {
    const names = [...this.skipped, ...(this.links > MOST_LINKS ? [`all after the first ${MOST_LINKS}`] : [])]
    if (!names.length || this.call.parent) return []
    const none = this.given.size ? '' : 'No matches. '
    return [`${none}[Skipped links: ${listed(names, 5)}. To search one, give it as path.]`]
  }

  private wants(via: string): boolean {
    const { filter, root } = this
    return !filter || filter.matches(via.slice(join(root.path, '/').length) || basename(via))
  }

  /** ripgrep does not list links, but a file that only a walk through links meets has one in its path. */
  private async linksIn(folder: Place): Promise<{ link: string; path: string }[]> {
    const { agent, signal } = this.call
    if (!this.walked.has(folder.path)) for await (const _ of this.filesOf(folder));
    const found = new Map<string, string>()
    let except: string[] = []
    walking: for (;;) {
      let [last, passed] = ['', 0]
      for await (const file of this.fs.walk(agent, folder.path, signal, { except })) {
        if (this.covered.has(file)) continue
        if (last && file.startsWith(last)) {
          if (++passed < MOST_PASSED || except.length === found.size) continue
          except = [...found.keys()].map((link) => relative(folder.path, link))
          continue walking
        }
        const first = await this.firstLink(folder.path, file)
        if (!first) continue
        if (!found.has(first.link) && ++this.links > MOST_LINKS) break
        found.set(first.link, first.path)
        ;[last, passed] = [`${first.link}/`, 0]
      }
      return [...found].map(([link, path]) => ({ link, path }))
    }
  }

  private async firstLink(folder: string, file: string): Promise<{ link: string; path: string } | undefined> {
    let link = folder
    for (const name of relative(folder, file).split('/')) {
      link = join(link, name)
      const path = this.covered.has(link) ? link : await this.fs.realpath(this.call.agent, link).catch(() => link)
      if (path === link) continue
      // If a folder above became a link just now, this is the name of a file behind it, which may be hidden.
      const entries = await this.fs.list(this.call.agent, dirname(link)).catch(() => [])
      return entries.some((entry) => entry.name === name) ? { link, path } : undefined
    }
  }
}
