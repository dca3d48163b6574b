// `ctx.fs` and `ctx.shell` in a confined plugin. They do the work in its own process, so the sandbox is their limit.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdir, readdir, writeFile } from 'node:fs/promises'
import { dirname, isAbsolute } from 'node:path'
import { DshError } from 'dsh'
import { expandHome } from '../../../lib/paths.ts'
import { signalGroup } from '../../../lib/process-tree.ts'
import { exitOf } from '../../../lib/process.ts'
import { onAbort } from '../../../lib/waits.ts'
import type { Fs } from '../../../workspace/fs/contract.ts'
import { fsError } from '../../../workspace/fs/local-errors.ts'
import { fileInfo, readRange, resolveLinks } from '../../../workspace/fs/local-files.ts'
import type { Shell } from '../../../workspace/shell/contract.ts'
import type { Runtime } from './runtime.ts'

const TRAILING_OUTPUT_MS = 50

const explained = <T>(verb: string, path: string, work: Promise<T>): Promise<T> =>
  work.catch((error: unknown) => Promise.reject(fsError(error, verb, path)))

async function write(path: string, bytes: Uint8Array, expected: string | null): Promise<void> {
  if (((await fileInfo(path))?.version ?? null) !== expected)
    throw new DshError('changed', `${path} changed just now, so nothing was written. Read it again.`)
  await mkdir(dirname(path), { recursive: true })
  await writeFile(path, bytes)
}

export const fsOf = ({ start }: Runtime): Omit<Fs, 'walk' | 'search'> => ({
  realpath({ cwd }, path) {
    const expanded = expandHome(path, start.home)
    return explained('reach', path, resolveLinks(isAbsolute(expanded) ? expanded : `${cwd}/${expanded}`))
  },
  stat: (_, path) => explained('reach', path, fileInfo(path)),
  read: (_, path, range) => explained('read', path, readRange(path, range.start, range.length)),
  write: (_, path, bytes, expected) => explained('write', path, write(path, bytes, expected)),
  list: async (_, path) =>
    (await explained('list', path, readdir(path, { withFileTypes: true })))
      .map((entry) => ({ name: entry.name, directory: entry.isDirectory() }))
      .sort((a, b) => (a.name < b.name ? -1 : 1)),
})

export const shellOf = (runtime: Runtime): Shell => ({
  async spawn({ cwd }, { command, env, onOutput, signal, escalate }) {
    if (escalate) throw runtime.refusal('escalate a command, but it can call bash through ctx.tools.runNested')
    signal?.throwIfAborted()
    const child = spawn('bash', ['--norc', '-c', `exec 2>&1; ${command}`], {
      cwd,
      env: { ...process.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
      detached: true,
    })
    await once(child, 'spawn')
    const outputs = [child.stdout, child.stderr]
    for (const output of outputs) output.setEncoding('utf8').on('data', onOutput)
    const ended = exitOf(child, outputs, TRAILING_OUTPUT_MS)
    const kill = async (): Promise<void> => (signalGroup(child.pid!, 'SIGKILL'), void (await ended))
    return { exited: ended.finally(onAbort(signal, kill)), kill }
  },
})
