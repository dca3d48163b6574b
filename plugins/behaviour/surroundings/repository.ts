// What a repository has checked out and uncommitted. Only the list of changes needs git itself.
import { existsSync } from 'node:fs'
import { join } from 'node:path'
import type { Kernel } from 'dsh'
import { statAt, textAt } from '../../lib/files.ts'
import { fields, pointedAt, readWithGit, repositoryRoot } from '../../lib/git.ts'
import { real } from '../../lib/paths.ts'

export interface Repository {
  tree: string
  gitDir: string
  /** Absent when HEAD is detached, and where only git can read the refs. */
  branch?: string
  /** Where a detached HEAD is. */
  commit?: string
  /** What has been begun and not finished, such as a merge. */
  operation?: string
}

export interface Status {
  branch?: string
  unborn: boolean
  /** `code` is the two letters of `git status --short`, and `path` is absolute. */
  changes: { code: string; path: string }[]
  /** There are more than these. */
  cut: boolean
}

/** By the file that marks each. A rebase may stop in a merge or a pick of its own, so it comes first. */
const OPERATIONS = {
  'rebase-merge': 'rebase',
  'rebase-apply/applying': 'git am',
  'rebase-apply': 'rebase',
  MERGE_HEAD: 'merge',
  CHERRY_PICK_HEAD: 'cherry-pick',
  REVERT_HEAD: 'revert',
  BISECT_LOG: 'bisect',
}
/** What HEAD names where the refs are kept in a reftable. */
const PLACEHOLDER = '.invalid'
/** About 20,000 files. A limit on size gives the same request on a fast machine and a slow one, as one on time cannot. */
const LARGEST_INDEX = 2 << 20
const MOST_OUTPUT = 1 << 18

export function findRepository(cwd: string, home: string): Repository | undefined {
  const tree = repositoryRoot(real(cwd), real(home))
  if (!tree) return
  const dotGit = join(tree, '.git')
  const gitDir = real(textAt(dotGit) ? pointedAt(dotGit) : dotGit)
  const head = /^(?:ref: refs\/(?:heads\/)?(\S{1,1000})|([\da-f]{8})[\da-f]{32,56})\s*$/
  const [found, branch, commit] = head.exec(textAt(join(gitDir, 'HEAD'))) ?? []
  if (!found) return
  const operation = Object.entries(OPERATIONS).find(([file]) => existsSync(join(gitDir, file)))?.[1]
  return { tree, gitDir, branch: branch === PLACEHOLDER ? undefined : branch, commit, operation }
}

/** Undefined if the repository is too large, or git fails or takes too long. It never rejects. */
export async function readStatus(kernel: Kernel, repository: Repository, seconds: number): Promise<Status | undefined> {
  if ((statAt(join(repository.gitDir, 'index'))?.size ?? 0) > LARGEST_INDEX) return
  // To look for changes inside a submodule, git would use that one's config, whose filters are not switched off.
  const what = ['--untracked-files=normal', '--ignore-submodules=dirty', '--no-renames', '--no-ahead-behind']
  const limits = { timeoutMs: seconds * 1000, maxBytes: MOST_OUTPUT }
  const read = await readWithGit(kernel, repository, ['status', '--porcelain', '-z', '--branch', ...what], limits)
  if (!read) return
  const [heading = '', ...entries] = fields(read.out.slice(0, read.out.lastIndexOf('\0')))
  const [, unborn, branch] = /^## (No commits yet on )?(\S+?)(?:\.\.\.|$)/.exec(heading) ?? []
  const changes = entries.map((entry) => ({ code: entry.slice(0, 2), path: join(repository.tree, entry.slice(3)) }))
  return { branch, unborn: Boolean(unborn), changes, cut: read.cut }
}
