// `fs`, `shell` and `programs` in a confined plugin. They work in its own process, so the sandbox is their limit.
import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdir, readdir, writeFile } from 'node:fs/promises'
import { dirname, isAbsolute } from 'node:path'
import { DshError } from 'dsh'
import { expandHome } from '../../../lib/paths.ts'
import { signalGroup } from '../../../lib/process-tree.ts'
import { exitOf } from '../../../lib/process.ts'
import { shellWord } from '../../../lib/text.ts'
import { countdown, onAbort } from '../../../lib/waits.ts'
import type { Fs } from '../../../workspace/fs/contract.ts'
import { fsError } from '../../../workspace/fs/local-errors.ts'
import { fileInfo, readRange, resolveLinks } from '../../../workspace/fs/local-files.ts'
import type { Programs } from '../../../workspace/programs/contract.ts'
import type { Shell } from '../../../workspace/shell/contract.ts'
import type { Runtime } from './runtime.ts'

const TRAILING_OUTPUT_MS = 50
const MOST_OUTPUT = 2 ** 20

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

export const programsOf = (runtime: Runtime): Programs => ({
  async run(agent, words, { seconds = 120, signal } = {}) {
    if (!Array.isArray(words) || !words.length || words.some((word) => typeof word !== 'string'))
      throw new DshError('bad-command', "give the program and its arguments as strings, such as ['git', 'status']")
    if (agent.replaying) return { code: null, output: 'Nothing runs in a replay.' }
    const limit = new AbortController()
    const stop = (why: string): void => limit.abort(new DshError('program-stopped', `${words[0]} was stopped: ${why}`))
    const either = signal ? AbortSignal.any([signal, limit.signal]) : limit.signal
    let output = ''
    const onOutput = (text: string): void =>
      void ((output += text).length > MOST_OUTPUT && stop(`it wrote over ${MOST_OUTPUT} characters`))
    const running = await shellOf(runtime).spawn(agent, {
      command: words.map(shellWord).join(' '),
      onOutput,
      signal: either,
    })
    const { code } = await running.exited.finally(countdown(seconds * 1000, () => stop(`it ran for over ${seconds} s`)))
    either.throwIfAborted()
    return { code, output }
  },
})
