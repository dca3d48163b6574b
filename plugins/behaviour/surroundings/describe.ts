// A repository's state, in a few bounded lines for the model.
import { join, relative } from 'node:path'
import type { Agent } from '../../core/agent/contract.ts'
import { real, within } from '../../lib/paths.ts'
import { isHidden } from '../../workspace/fs/listing.ts'
import { asName } from './names.ts'
import type { Repository, Status } from './repository.ts'

const MOST_NAMED = 10
/** Of the changes that are put to the rules, which may hide every one. */
const MOST_JUDGED = 200
const CONFLICT = /U|AA|DD/

/** Conflicts come first, then what lies in the workspace. */
async function listChanges(agent: Agent, { changes, cut }: Status): Promise<string[]> {
  const cwd = real(agent.cwd)
  const rank = ({ code, path }: Status['changes'][number]): number =>
    CONFLICT.test(code) ? 0 : within(cwd, path) ? 1 : 2
  const lines: string[] = []
  for (const { code, path } of changes.toSorted((a, b) => rank(a) - rank(b)).slice(0, MOST_JUDGED)) {
    if (await isHidden(agent, path.replace(/\/$/, ''))) continue
    const name = (relative(cwd, path) || '.') + (path.endsWith('/') ? '/' : '')
    if (lines.push(`${code} ${asName(name)}`) === MOST_NAMED) break
  }
  const rest = changes.length - lines.length
  return rest || cut ? [...lines, `(${cut ? 'over ' : ''}${rest} not listed)`] : lines
}

/** Undefined if the repository itself may not be read: a `.git` file or link can name any folder. */
export async function describe(agent: Agent, repository: Repository, status?: Status): Promise<string | undefined> {
  const { tree, gitDir, commit, operation, branch = status?.branch } = repository
  // The rules are slow to consult for the first time, so a clean repository in its usual place does without them.
  for (const file of ['HEAD', 'index']) {
    const path = real(join(gitDir, file))
    if (path !== join(tree, '.git', file) && (await isHidden(agent, path))) return
  }
  const facts = [
    branch ? `on branch ${asName(branch)}` : commit ? `HEAD detached at ${commit}` : 'a repository',
    status?.unborn && 'no commits yet',
    operation && `${operation} in progress`,
  ]
  const start = `Git at this point: ${facts.filter(Boolean).join(', ')}.`
  if (!status) return `${start} For what is uncommitted, run git status.`
  if (!status.changes.length) return `${start} Nothing is uncommitted.`
  return [`${start} Uncommitted:`, ...(await listChanges(agent, status))].join('\n')
}
