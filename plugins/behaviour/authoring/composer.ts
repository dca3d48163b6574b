// How the `dsh plugin` commands that edit the config read it. They start without it, so that they work when it is
// broken. The entry point provides this service to those commands only.

export interface Composer {
  readonly builtins: readonly string[]
  /** The rows that the presets give, and for the project's dsh.yaml the user's too. Throws for a mistake there. */
  rowsBelow(file: 'user' | 'project'): { id: string; use: string; required: boolean }[]
  /** Rejects unless `use`, written in a file in `dir`, compiles. Runs none of it. Gives the files that were bundled. */
  verify(use: string, dir: string): Promise<string[]>
  /** The folder that `use` names, as a path or as a whole package in `node_modules`. */
  folderOf(use: string, dir: string): string | undefined
  /** The file from which a folder would be loaded. */
  entryOf(folder: string): string | undefined
  importsDsh(folder: string): boolean
}

declare module 'dsh' {
  interface Services {
    composer: Composer
  }
}
