// Starts Node in the agent's sandbox, as a command. No plugin's code is involved yet.
import { constants, copyFile, link, mkdir, readFile } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { DshError, type Context } from 'dsh'
import { realOr } from '../../lib/paths.ts'
import { shellQuoted } from '../../lib/text.ts'
import type { Agent } from '../../core/agent/contract.ts'
import type { Channel } from '../../workspace/shell/contract.ts'
import type { Connection } from './connection.ts'
import { HEAP_MB } from './protocol.ts'

/** A container may be slow to start. */
const SHELL_SECONDS = 60
const PROGRAM = 'confined.cjs'

const place = (from: string, to: string): Promise<void> =>
  link(from, to).catch(() => copyFile(from, to, constants.COPYFILE_FICLONE))

/** The sandbox may have nothing of dsh's. */
async function lendProgram(dist: string, folder: string): Promise<void> {
  const libraries =
    (await readFile(join(dist, PROGRAM), 'latin1')).match(/(?<=require\(\s*"\.\/)lib\/[\w-]+\.cjs/g) ?? []
  await mkdir(join(folder, 'lib'))
  await Promise.all([...new Set([PROGRAM, ...libraries])].map((file) => copyFile(join(dist, file), join(folder, file))))
}

/** For a sandbox that hides this Node, or an image that has none. Returns the words that run the copy. */
async function lendNode({ host, inside }: Channel['folder']): Promise<string[]> {
  const { sharedObjects } = process.report.getReport() as { sharedObjects: string[] }
  const libraries = sharedObjects.filter((path) => path.startsWith('/') && !path.endsWith('.node'))
  const loader = libraries.find((path) => basename(path).startsWith('ld-'))
  await mkdir(join(host, 'node'))
  await place(realOr(process.execPath), join(host, 'node/node'))
  if (!loader) return [`${inside}/node/node`]
  await Promise.all(libraries.map((path) => place(realOr(path), join(host, 'node', basename(path)))))
  return [`${inside}/node/${basename(loader)}`, '--library-path', `${inside}/node`, `${inside}/node/node`]
}

export async function launch(
  ctx: Context,
  agent: Agent,
  connection: Connection,
  { unconfined, observer }: { unconfined: boolean; observer: boolean },
): Promise<void> {
  const shell = agent.scope.get('shell')
  if (!shell) throw new DshError('no-shell', 'no plugin provides the shell, which a confined plugin runs in')
  const native = agent.scope.get('sandbox')?.native ?? true
  const node = native ? process.execPath : 'node'
  const probe = native
    ? `[ -x ${shellQuoted(node)} ]`
    : `node -e 'process.exit(+(parseInt(process.versions.node) < 20))' 2> /dev/null`
  // The shell answers the first request, with whether it can run Node, and is then told what to run.
  const command = [
    `if ${probe}; then found=true; else found=false; fi`,
    `echo '{"re":1,"value":'$found'}' >&4`,
    'IFS= read -r line <&3 && eval "exec $line"',
  ].join('; ')

  const found = connection.request(undefined, {}, { seconds: SHELL_SECONDS })
  found.catch(() => {})
  const stopWaiving = ctx.on('sandbox/waived', (_, line) => (unconfined && line === command) || undefined)
  const starting = shell.spawn(agent, {
    command,
    // The user's options may load files that the sandbox hides.
    env: { NODE_OPTIONS: undefined },
    confinedOnly: !unconfined,
    observer,
    onOutput: (text) => connection.print(text),
    onChannel: (channel) => connection.attach(channel),
  })
  connection.follow(starting)
  await starting.finally(stopWaiving)
  if (!connection.folder) throw new DshError('no-shell', 'this provider of the shell gives a command no channel to dsh')
  const { host, inside } = connection.folder
  await lendProgram(join(ctx.kernel.dirs.install, 'dist'), host)
  if (!(await found) && !native && process.platform !== 'linux')
    throw new DshError('no-node', 'the image needs Node 20 or later on its PATH to run a confined plugin')
  const words = (await found) ? [node] : await lendNode(connection.folder)
  connection.write([...words, `--max-old-space-size=${HEAP_MB}`, `${inside}/${PROGRAM}`].map(shellQuoted).join(' '))
}
