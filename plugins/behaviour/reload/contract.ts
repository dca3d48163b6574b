import type { Change } from 'dsh'

type PluginChange = Omit<Change, 'scope'>

declare module '../../core/session/contract.ts' {
  interface LogEvents {
    /** A plugin that this session uses was mounted, swapped or removed, or a new version of it was refused. */
    'reload/change': PluginChange
  }
}

declare module 'dsh' {
  interface Events {
    /** waterfall: the files whose change causes a reload under --watch. They need not exist. */
    'watch/files'(next: () => string[]): string[]
  }
}
