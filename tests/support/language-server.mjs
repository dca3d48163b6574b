// A language server for files that end in .toy, whose text says what is wrong with them and what the server is to do.
// `BAD x` is an error, `ODD x` a warning, and `USE x` an error unless an open file has `DEF x`. `SYNTAX` hides the rest.
// With the argument `pull` it is asked for diagnostics; otherwise it publishes them, with `numbered` under a version.
import { execSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { pathToFileURL } from 'node:url'

const [mode, title] = process.argv.slice(2)
process.title = title
const open = new Map()
const changed = []
let root

function send(message) {
  const body = JSON.stringify({ jsonrpc: '2.0', ...message })
  process.stdout.write(`Content-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`)
}

const at = (line) => ({ start: { line, character: 0 }, end: { line, character: 1 } })
const run = (command) => execSync(`(${command}) 2>&1 || true`, { encoding: 'utf8' })

function diagnose(text) {
  const all = [...open.values()].flatMap((one) => one.text.split('\n'))
  const found = text.split('\n').flatMap((source, line) => {
    const [, word, rest] = /^(\w+) ?(.*)/.exec(source) ?? []
    const message = {
      BAD: () => `bad ${rest}`,
      ODD: () => `odd ${rest}`,
      SYNTAX: () => 'syntax',
      USE: () => !all.includes(`DEF ${rest}`) && `no ${rest}`,
      ROOT: () => `root ${root}`,
      CHANGED: () => `changed ${changed.join(' ')}`,
      RUN: () => `ran ${run(rest)}`,
    }[word]?.()
    return message ? { range: at(line), message, severity: word === 'ODD' ? 2 : 1 } : []
  })
  return /^SYNTAX/m.test(text) ? found.filter(({ message }) => message === 'syntax') : found
}

async function obey(text) {
  if (/^CRASH/m.test(text)) process.exit((console.error('out of cheese'), 3))
  if (/^GARBAGE/m.test(text)) process.stdout.write('Hello\r\n\r\n')
  if (/^NONSENSE/m.test(text))
    for (const params of [null, 7, { uri: 5 }, { uri: 'file:///elsewhere', diagnostics: [{ message: 'x' }] }])
      send({ method: 'textDocument/publishDiagnostics', params })
  const [, awaited] = /^AWAIT (.*)/m.exec(text) ?? []
  if (awaited) while (!existsSync(awaited)) await sleep(10)
}

async function handle({ id, method, params }) {
  const { uri, version, text = params?.contentChanges?.[0].text } = params?.textDocument ?? {}
  const reply = (result) => send({ id, result })
  if (method === 'initialize') {
    root = params.rootUri
    return reply({ capabilities: { textDocumentSync: 1, diagnosticProvider: mode === 'pull' ? {} : undefined } })
  }
  if (method === 'textDocument/didClose') open.delete(uri)
  if (method === 'workspace/didChangeWatchedFiles')
    changed.push(...params.changes.map((one) => `${one.type}:${one.uri.split('/').at(-1)}`))
  if (text !== undefined) {
    open.set(uri, { text, version })
    const publish = (params) => send({ method: 'textDocument/publishDiagnostics', params })
    if (mode === 'numbered') publish({ uri, version: version - 1, diagnostics: [{ range: at(0), message: 'stale' }] })
    await obey(text)
    for (const [name, one] of mode === 'pull' ? [] : open)
      publish({ uri: name, version: mode === 'numbered' ? one.version : undefined, diagnostics: diagnose(one.text) })
  }
  if (method === 'textDocument/diagnostic') return reply({ kind: 'full', items: diagnose(open.get(uri).text) })
  // `SEE file` is a reference in that file's first line.
  if (method === 'textDocument/references') {
    const files = [...open.get(uri).text.matchAll(/^SEE (.*)/gm)]
    return reply([null, { uri: 7 }, ...files.map(([, file]) => ({ uri: pathToFileURL(file).href, range: at(0) }))])
  }
  if (id !== undefined && method) send({ id, error: { code: -32601, message: `no ${method}` } })
}

let unread = Buffer.alloc(0)
for await (const chunk of process.stdin) {
  unread = Buffer.concat([unread, chunk])
  for (let head; (head = /^Content-Length: (\d+)\r\n\r\n/.exec(unread.toString('latin1', 0, 40)));) {
    const end = head[0].length + Number(head[1])
    if (unread.length < end) break
    await handle(JSON.parse(unread.toString('utf8', head[0].length, end)))
    unread = unread.subarray(end)
  }
}
