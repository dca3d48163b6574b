// A command's own line to dsh: a FIFO each way, and a folder that it can only read.
import { execFile, spawn } from 'node:child_process'
import { once } from 'node:events'
import { constants, mkdtempSync, openSync } from 'node:fs'
import { rm } from 'node:fs/promises'
import { Socket } from 'node:net'
import { basename, join } from 'node:path'
import type { Writable } from 'node:stream'
import { promisify } from 'node:util'
import type { Channel, Environment } from '../../workspace/shell/contract.ts'
import type { OpenOutput } from './outputs.ts'
import { BIN, RUN } from './supervisor.ts'

/** `path` is the FIFO as the sandbox sees it. */
type Input = { path: string; stream: Writable }

async function sharedInput({ host, inside }: Channel['folder'], env: Environment): Promise<Input> {
  await promisify(execFile)('mkfifo', [join(host, 'input')], { env })
  // For reading too, since a FIFO with no reader yet cannot be opened only for writing.
  const fd = openSync(join(host, 'input'), constants.O_RDWR | constants.O_NONBLOCK)
  return { path: `${inside}/input`, stream: new Socket({ fd, readable: false, writable: true }) }
}

/** A FIFO does not cross into a virtual machine, so there a process writes it. */
async function relayedInput(name: string, [file = '', ...enter]: readonly string[], env: Environment): Promise<Input> {
  const path = `${RUN}/${name}`
  const script = 'mkfifo "$0" && echo made && cat > "$0"; rm -f "$0"'
  const relay = spawn(file, [...enter.toSpliced(-1, 0, '--interactive'), 'sh', '-c', script, path], {
    env,
    stdio: ['pipe', 'pipe', 'ignore'],
  })
  await Promise.race([once(relay.stdout, 'data'), once(relay, 'close')])
  return { path, stream: relay.stdin }
}

/** `redirect` is the shell command that takes the channel up. */
export async function openChannel(
  sandboxFolder: string,
  { enter, env }: { enter?: readonly string[]; env: Environment },
  openOutput: OpenOutput,
): Promise<{ channel: Channel; redirect: string; close(): void }> {
  const host = mkdtempSync(join(sandboxFolder, 'bin/.channel-'))
  const folder = { host, inside: `${BIN}/${basename(host)}` }
  const input = await (enter ? relayedInput(basename(host), enter, env) : sharedInput(folder, env))
  const output = await openOutput()
  for (const { stream } of [input, output]) stream.on('error', () => {})
  return {
    channel: { input: input.stream, output: output.stream, folder },
    redirect: `exec 3< ${input.path} 4> ${output.path}`,
    close() {
      for (const { stream } of [input, output]) stream.destroy()
      // What is left goes with the sandbox's folder.
      rm(host, { recursive: true, force: true }).catch(() => {})
    },
  }
}
