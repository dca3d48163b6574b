// Gets the files of one commit, and runs no hook or filter on them.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { DshError } from 'dsh'
import { outputOf, type Job } from './programs.ts'
import type { Source } from './source.ts'

const SETTINGS = [
  'core.hooksPath=/dev/null',
  'core.fsmonitor=',
  'core.sparseCheckout=false',
  'gc.auto=0',
  'maintenance.auto=false',
  'submodule.recurse=false',
]
const ENV = {
  LC_ALL: 'C',
  GIT_ALLOW_PROTOCOL: 'https:http:ssh:git:file',
  GIT_HTTP_LOW_SPEED_LIMIT: '1',
  GIT_HTTP_LOW_SPEED_TIME: '120',
}
/** These take precedence over the repository's, so the bytes are the commit's own on every machine. */
const ATTRIBUTES = '* -filter -text -eol -ident -working-tree-encoding\n'

/** Writes them to the new folder `tree`, and returns the commit. `work` is an empty folder. */
export async function checkOut(
  job: Job,
  { url, ref, secrets }: Source & { kind: 'git' },
  { work, tree, commit }: { work: string; tree: string; commit?: string },
): Promise<string> {
  // Git would hand a URL's password to the user's credential helper, to be stored.
  const settings = [...SETTINGS, ...(secrets.length ? ['credential.helper='] : [])].flatMap((one) => ['-c', one])
  const repository = join(work, 'git')
  const git = (...args: string[]): Promise<string> =>
    outputOf(job, ['git', ...settings, ...args], work, { ...ENV, GIT_DIR: repository })
  const fetch = (...args: string[]): Promise<string> => git('fetch', '--quiet', '--no-tags', ...args)

  await git('init', '--quiet', '--bare', '--template=')
  mkdirSync(join(repository, 'info'), { recursive: true })
  writeFileSync(join(repository, 'info/attributes'), ATTRIBUTES)
  const wanted = commit ?? (ref || 'HEAD')
  let found = 'FETCH_HEAD'
  try {
    await fetch('--depth=1', '--', url, wanted)
  } catch (error) {
    const message = DshError.describe(error)
    // A server of plain files cannot cut history short, and a commit may be abbreviated or not served by its name.
    if (message.includes('dumb http')) await fetch('--', url, wanted)
    else if (/^[\da-f]{7,40}$/.test(wanted) && /remote ref|unadvertised|not our ref/.test(message)) {
      await fetch('--', url, 'refs/heads/*:refs/fetched/heads/*', 'refs/tags/*:refs/fetched/tags/*')
      found = wanted
    } else if (!message.includes("couldn't find remote ref")) throw error
    else if (ref) throw new DshError('install', `the repository has no branch or tag "${ref}"; has it been pushed?`)
    else throw new DshError('install', 'the repository has no default branch; push one, or name one with #BRANCH')
  }
  const resolved = await git('rev-parse', '--verify', `${found}^{commit}`).catch(() => {
    job.signal.throwIfAborted()
    throw new DshError('install', `the repository has no commit ${wanted}`)
  })
  mkdirSync(tree)
  await git(`--work-tree=${tree}`, 'read-tree', '--reset', '-u', resolved.trim())
  return resolved.trim()
}
