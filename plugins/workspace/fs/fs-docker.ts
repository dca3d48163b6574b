import { join } from 'node:path/posix'
import { PassThrough } from 'node:stream'
import { definePlugin, DshError } from 'dsh'
import { shellQuoted } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { entryAt } from '../../lib/files.ts'
import { within } from '../../lib/paths.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import type { SandboxRequest } from '../../safety/sandbox/contract.ts'
import * as scripts from './container-scripts.ts'
import type { FileInfo } from './contract.ts'
import { fsError } from './local-errors.ts'
import { changed, linkedOutside } from './local-write.ts'
import { badPattern, COMMON, FILE, MATCH, matchArguments, parse, toMatch, walkArguments } from './ripgrep.ts'
import { draftName } from './unfinished.ts'
import { writeQueue, type WriteLock } from './writes.ts'

/** In base64, this fits one command. */
const CHUNK_BYTES = 90_000
/** More than any operation prints for a file of the size that the tools accept. */
const MOST_OUTPUT = 64 << 20

const ERRNOS = Object.entries({
  ENOENT: 'No such file or directory',
  EISDIR: 'Is a directory',
  EACCES: 'Permission denied',
  EPERM: 'Operation not permitted',
  EROFS: 'Read-only file system',
  ENOSPC: 'No space left on device',
  EDQUOT: 'Disk quota exceeded',
  ENOTDIR: 'Not a directory',
  ENAMETOOLONG: 'File name too long',
  ELOOP: 'Too many levels of symbolic links',
  ENXIO: 'ENXIO',
})

function failure(said: string, verb: string, path: string): DshError {
  const message = said.trim().slice(-300)
  if (message === 'EEXIST') return changed(path)
  if (message === 'EMLINK') return linkedOutside(path)
  const code = ERRNOS.find(([, text]) => message.endsWith(text))?.[0]
  return fsError(Object.assign(new Error(message), { code }), verb, path)
}

/** A write that reaches this provider has been approved, so a read-only mount must not stop it. */
function allowingWrite(boundary: Boundary, path: string, cwd: string): Boundary {
  const { writable, tmp } = boundary
  const barred = [...boundary.protected, ...boundary.hidden].some((folder) => within(folder, path))
  if (!barred && writable.length) return boundary
  return { ...boundary, writable: [...new Set([...writable, cwd, tmp])], protected: [], hidden: [] }
}

/** The files that the sandbox's commands see, reached by running commands in it. */
export default definePlugin({
  name: 'fs-docker',
  inject: ['sandbox', 'policy'],
  apply(ctx) {
    const { sandbox, policy } = ctx
    const queueWrite = writeQueue(ctx)

    type Options = Pick<SandboxRequest, 'onOutput' | 'signal'> & { boundary?: Boundary }
    async function start(agent: Agent, script: string, args: readonly string[], options: Options) {
      if (args.some((arg) => arg.includes('\0'))) throw new DshError('bad-path', 'A path cannot hold a NUL byte.')
      const status = await sandbox.status()
      if (!status.works) throw new DshError('io', `${status.reason} ${status.remedy}`)
      const command = `set -- ${args.map(shellQuoted).join(' ')}\n${script}`
      const boundary = options.boundary ?? policy.boundary(agent)
      return sandbox.spawn(agent, { ...options, command, boundary, env: { LC_ALL: 'C' } })
    }

    async function run(agent: Agent, verb: string, path: string, script: string, args = [path], boundary?: Boundary) {
      let output = ''
      const flood = new AbortController()
      const onOutput = (text: string): void => (output.length > MOST_OUTPUT ? flood.abort() : void (output += text))
      const { code } = await (await start(agent, script, args, { onOutput, boundary, signal: flood.signal })).exited
      if (code !== 0 || flood.signal.aborted) throw failure(output, verb, path)
      return output
    }

    async function stat(agent: Agent, path: string): Promise<FileInfo | undefined> {
      const said = await run(agent, 'reach', path, scripts.STAT).catch((error: unknown) => {
        if (error instanceof DshError && ['not-found', 'bad-path'].includes(error.code)) return undefined
        throw error
      })
      if (said === undefined) return
      const [type = '', size, version = ''] = said.trim().split('|')
      const kind = type.startsWith('regular') ? 'file' : type === 'directory' ? 'directory' : 'other'
      return { kind, size: Number(size), version }
    }

    async function write(agent: Agent, path: string, bytes: Buffer, expected: string | null, lock: WriteLock) {
      const boundary = allowingWrite(policy.boundary(agent), path, agent.cwd)
      const draft = draftName()
      // The workspace has the same path on the host, so a draft can be cleaned up from there.
      lock.note({ kind: 'rename', path, draft })
      for (let at = 0; at === 0 || at < bytes.length; at += CHUNK_BYTES) {
        const script = at + CHUNK_BYTES < bytes.length ? scripts.STAGE : scripts.COMMIT
        const chunk = bytes.toString('base64', at, at + CHUNK_BYTES)
        const args = [`/tmp/${draft}.staged`, chunk, path, expected ?? '', draft, agent.cwd]
        await run(agent, 'write', path, script, args, boundary)
      }
    }

    async function* ripgrep(agent: Agent, cwd: string, args: string[], record: RegExp, signal: AbortSignal) {
      const output = new PassThrough({ encoding: 'utf8' })
      let said = ''
      const onOutput = (text: string): void => {
        if (said.length < 2000) said += text
        output.write(text)
      }
      const running = await start(agent, scripts.RIPGREP, [cwd, ...COMMON, ...args], { onOutput, signal })
      const exited = running.exited.finally(() => output.end())
      try {
        yield* parse(output, record)
        const { code } = await exited
        signal.throwIfAborted()
        // Exit 2 with no complaint means only that some files could not be read.
        if (code === 2 && said.startsWith('rg: ')) throw badPattern(said)
        if (code === null || code > 2) throw failure(said, 'search', cwd)
      } finally {
        await running.kill()
      }
    }

    ctx.provide('fs', {
      // The policy knows the container's /tmp by its name on the host, which works in the container too.
      realpath: async (agent, path) =>
        sandbox.hostPath(agent, await run(agent, 'reach', path, scripts.REALPATH, [path || '.'])),
      stat,
      read: async (agent, path, { start: from, length }) =>
        Buffer.from(await run(agent, 'read', path, scripts.READ, [path, `${from}`, `${length}`]), 'base64'),
      write: (agent, path, bytes, expected) =>
        queueWrite(path, (lock) => {
          const work = (): Promise<void> => write(agent, path, Buffer.from(bytes), expected, lock)
          return (entryAt(path)?.nlink ?? 0) > 1 ? lock.excludingLinked(work) : work()
        }),
      move: (agent, path, to, expected) =>
        queueWrite(path, async () => {
          const boundary = allowingWrite(allowingWrite(policy.boundary(agent), path, agent.cwd), to ?? path, agent.cwd)
          await run(agent, 'move or delete', path, scripts.MOVE, [path, to ?? '', expected], boundary)
        }),
      async list(agent, path) {
        const entries = (await run(agent, 'list', path, scripts.LIST)).split('\0').slice(0, -1)
        return entries
          .map((entry) => ({ name: entry.slice(1), directory: entry.startsWith('d') }))
          .sort((a, b) => (a.name < b.name ? -1 : 1))
      },
      async *walk(agent, path, signal, follow) {
        for await (const [, name = ''] of ripgrep(agent, path, walkArguments(follow), FILE, signal))
          yield join(path, name)
      },
      async *search(agent, path, pattern, signal, encoding, options) {
        const { cwd, args } = matchArguments(path, (await stat(agent, path))?.kind, pattern, encoding, options)
        for await (const record of ripgrep(agent, cwd, args, MATCH, signal)) yield toMatch(cwd, record)
      },
    })
  },
})
