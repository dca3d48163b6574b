import { randomUUID } from 'node:crypto'
import { fileURLToPath } from 'node:url'
import { processesCalled } from './confined.ts'
import { startDsh, textOf } from './harness.ts'

const SERVER = fileURLToPath(new URL('language-server.mjs', import.meta.url))

/** `edit` and `write` give the errors that the result has, one for each line. */
export function withEdits(dsh) {
  const errorsOf = ({ text }) => text.split(/new errors?:\n/)[1]?.split('\n') ?? []
  return Object.assign(dsh, {
    edit: async (path, old_string, new_string) => errorsOf(await dsh.call('edit', { path, old_string, new_string })),
    write: async (path, content) => errorsOf(await dsh.call('write', { path, content })),
    lsp: async (find, path, symbol?, line?) => (await dsh.call('lsp', { find, path, symbol, line })).text,
    late: () =>
      dsh
        .events('inbox/add')
        .map(textOf)
        .filter((text) => text.includes('language server')),
  })
}

/** The scripted server, for files that end in .toy. */
export function toyServer(mode = 'pull') {
  const title = `toy-${randomUUID().slice(0, 8)}`
  const toy = { command: [process.execPath, SERVER, mode, title], extensions: ['.toy'], roots: ['toy.json'] }
  return { toy, pids: () => processesCalled(title) }
}

export async function startToy(files, { mode, lsp, config, ...options } = {}) {
  const { toy, pids } = toyServer(mode)
  const plugins = { lsp: { config: { waitSeconds: 60, ...lsp } } }
  const dsh = await startDsh({ files, config: { languageServers: { toy }, plugins, ...config }, ...options })
  return Object.assign(withEdits(dsh), { pids })
}
