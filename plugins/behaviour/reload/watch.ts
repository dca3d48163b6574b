import { existsSync, realpathSync, statSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { watch, type FSWatcher } from 'chokidar'
import { definePlugin, DshError, Schema } from 'dsh'

/** An editor may move a file away or empty it before it writes. That must not be read as the new version. */
const HALF_SAVED_MS = 250
const SOURCE = /\.([cm]?[jt]sx?|json|ya?ml)$/

/** The path itself or, if its folder is missing, the first missing folder on the way to it. */
function watchable(path: string): string {
  return existsSync(dirname(path)) ? path : watchable(dirname(path))
}

/** Reloads when a config file, a preset, a plugin or one of its imports is saved. */
export default definePlugin({
  name: 'watch',
  Config: Schema.object({
    debounceMs: Schema.natural().default(20).description('How long the files must be quiet before a reload.'),
  }),
  apply(ctx, { debounceMs }) {
    const { kernel } = ctx
    // Folders are watched, not files, since a save by rename replaces the file.
    const watchers = new Map<string, FSWatcher>()
    const touched = new Set<string>()
    let wanted = new Set<string>()
    let timer: NodeJS.Timeout | undefined
    let stopped = false

    function schedule(delayMs: number, mayWait: boolean): void {
      clearTimeout(timer)
      if (stopped) return
      timer = setTimeout(() => {
        const halfSaved = [...touched].some(
          (path) => wanted.has(path) && !statSync(path, { throwIfNoEntry: false })?.size,
        )
        if (halfSaved && mayWait) return schedule(HALF_SAVED_MS, false)
        touched.clear()
        void kernel.reload().then(follow)
      }, delayMs)
    }

    function notice(path: string): void {
      // A broken plugin may be waiting for a file that nothing knows of yet.
      if (!wanted.has(path) && !(SOURCE.test(path) && kernel.plugins().some(({ error }) => error))) return
      touched.add(path)
      schedule(debounceMs, true)
    }

    function follow(): void {
      if (stopped) return
      wanted = new Set(
        ctx
          .waterfall('watch/files', () => kernel.files())
          .flatMap((file) => (existsSync(file) ? [file, realpathSync(file)] : watchable(file))),
      )
      // A folder can be replaced whole, which only its parent sees.
      for (const path of Array.from(wanted)) wanted.add(dirname(path))
      const identify = (folder: string): string => `${statSync(folder, { throwIfNoEntry: false })?.ino}:${folder}`
      const folders = new Map([...wanted].map((path) => [identify(dirname(path)), dirname(path)]))
      for (const [key, watcher] of watchers) {
        if (folders.has(key)) continue
        watchers.delete(key)
        void watcher.close()
      }
      for (const [key, folder] of folders) {
        if (watchers.has(key)) continue
        const ignored = (path: string): boolean => path !== folder && !wanted.has(path)
        const watcher = watch(folder, { depth: 0, ignoreInitial: true, atomic: false, ignored })
          .on('all', (_, path) => notice(path))
          // Chokidar drops a change that follows another within 50 ms; its raw events miss none.
          .on('raw', (_, name) => notice(join(folder, name ?? '')))
          // A file may have been saved between being loaded and being watched.
          .on('ready', () => schedule(debounceMs, true))
          .on('error', (error) => ctx.logger.warn('cannot watch %s: %s; use /reload', folder, DshError.describe(error)))
        watchers.set(key, watcher)
      }
    }

    ctx.on('kernel/changed', follow)
    follow()
    return () => {
      stopped = true
      clearTimeout(timer)
      return Promise.all([...watchers.values()].map((watcher) => watcher.close()))
    }
  },
})
