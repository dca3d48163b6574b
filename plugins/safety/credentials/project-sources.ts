// Keeps the redactor told of the secrets in the files of each folder that is worked in.
import { changesHeard, FileIndex } from '../../lib/file-index.ts'
import { within } from '../../lib/paths.ts'
import { ParsedFile } from './parsed-file.ts'
import { chooseSecretFiles, fileAt, secretsInFile, withoutExamples } from './project-secrets.ts'
import type { Redactor } from './redactor.ts'
import type { Secret } from './secret-values.ts'

const MOST_FOLDERS = 50_000
/** Where folders cannot be watched, a larger tree is checked a part at a time. */
const MOST_CHECKED = 2000

export class ProjectSources {
  private readonly indexes = new Map<string, FileIndex>()
  /** Files that a call has named, wherever they are. */
  private readonly named = new Set<string>()
  private files = new Map<string, { file: ParsedFile<Secret[]>; secrets?: Secret[] }>()

  constructor(private readonly redactor: Redactor) {}

  /** False if it was covered already. Nothing is read yet. */
  addFolder(root: string): boolean {
    if (this.indexes.has(root)) return false
    // A tree that is too large may not reach down to this one.
    if ([...this.indexes.values()].some((index) => !index.overflows && index.read(0) && within(index.root, root)))
      return false
    this.indexes.set(root, new FileIndex(root, chooseSecretFiles, MOST_FOLDERS))
    return true
  }

  addFile(path: string): void {
    this.named.add(path)
  }

  /** Reads at most this many folders of each tree, at once. Watchers may not have reported the very latest changes. */
  updateNow(mostFolders?: number): void {
    for (const index of this.indexes.values()) {
      index.check(MOST_CHECKED)
      index.read(mostFolders)
    }
    this.readFiles()
  }

  /** With `thorough`, watchers are not relied on. */
  async update(thorough = false): Promise<void> {
    if ([...this.indexes.values()].some(({ watched }) => watched)) await changesHeard()
    for (const index of this.indexes.values()) {
      if (thorough) index.checkAll()
      else index.check(MOST_CHECKED)
      await index.readAll()
    }
    this.readFiles()
  }

  close(): void {
    for (const index of this.indexes.values()) index.close()
    this.indexes.clear()
  }

  private readFiles(): void {
    const paths = [...this.indexes.values()].flatMap((index) => index.paths().map(fileAt))
    const before = this.files
    this.files = new Map()
    let changed = false
    for (const path of new Set([...paths, ...this.named])) {
      const known = before.get(path)
      const file = known?.file ?? new ParsedFile(path, (text) => secretsInFile(path, text))
      const { values: secrets } = file.read()
      changed ||= secrets !== known?.secrets
      this.files.set(path, { file, secrets })
    }
    if (!changed) return
    this.redactor.learn(withoutExamples([...this.files].map(([path, { secrets = [] }]) => ({ path, secrets }))), true)
  }
}
