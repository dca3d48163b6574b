// Downloads a tarball, and unpacks it into one folder and nowhere else.
import { createHash } from 'node:crypto'
import { mkdirSync, symlinkSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { DshError } from 'dsh'
import { Parser, x as extract, type ReadEntry } from 'tar'
import { entriesIn } from '../../lib/files.ts'
import { bounded, Connections } from '../../lib/http.ts'
import { hasLayout } from '../packages/detect.ts'
import type { Job } from './programs.ts'
import { unescaped } from './source.ts'

export const MAX_BYTES = 512 << 20
const MAX_ENTRIES = 100_000
const KINDS = ['File', 'OldFile', 'ContiguousFile', 'Directory', 'SymbolicLink', 'Link']

export const integrityOf = (bytes: Uint8Array): string =>
  `sha512-${createHash('sha512').update(bytes).digest('base64')}`

export async function download({ kernel, signal }: Job, address: string): Promise<Buffer> {
  const url = new URL(address)
  const login = url.username + url.password && unescaped(`${url.username}:${url.password}`)
  const headers = login ? { authorization: `Basic ${Buffer.from(login).toString('base64')}` } : {}
  url.username = url.password = ''
  const connections = new Connections(kernel.env)
  try {
    const options: object = { headers, signal, dispatcher: (await connections.to(url)).dispatcher }
    const response = await fetch(url, options)
    if (!response.ok) throw new DshError('install', `the server answered ${response.status} ${response.statusText}`)
    return Buffer.from(await bounded(response, MAX_BYTES).arrayBuffer())
  } catch (error) {
    throw error instanceof TypeError && error.cause ? error.cause : error
  } finally {
    await connections.close()
  }
}

/** Rejects before anything is written, if an entry is out of place or there is too much. */
function inspect(bytes: Buffer): Promise<void> {
  let [size, count] = [0, 0]
  function problemWith({ path, linkpath = '', type, size: own }: ReadEntry): string | undefined {
    if ((size += own) > MAX_BYTES || ++count > MAX_ENTRIES)
      return `unpacks to over ${MAX_BYTES >> 20} MB or ${MAX_ENTRIES} files`
    if (!KINDS.includes(type)) return `holds ${path}, which is no file, folder or link`
    const outside = [path, type === 'Link' ? linkpath : ''].find((one) => /^\/|(^|\/)\.\.(\/|$)/.test(one))
    return outside && `names a path outside itself, ${outside}`
  }
  return new Promise((resolve, reject) => {
    const parser = new Parser({ strict: true })
    parser.on('entry', (entry: ReadEntry) => {
      const problem = problemWith(entry)
      if (problem) reject(new DshError('install', `the tarball ${problem}`))
      else entry.resume()
    })
    parser.on('error', (error) => reject(new DshError('install', `it is not a whole tarball (${error.message})`)))
    parser.on('end', resolve).end(bytes)
  })
}

/** Returns the package's folder, which is `tree` or the one folder in it. */
export async function unpack(bytes: Buffer, tree: string): Promise<string> {
  await inspect(bytes)
  mkdirSync(tree)
  // Each link is made last and apart, since the library refuses a whole tarball for one that leads out.
  const links: [string, string][] = []
  extract({
    cwd: tree,
    sync: true,
    strict: true,
    preserveOwner: false,
    filter(path, given) {
      const entry = given as ReadEntry
      entry.mode = entry.type === 'Directory' || (entry.mode ?? 0) & 0o100 ? 0o755 : 0o644
      if (entry.type === 'SymbolicLink') links.push([join(tree, path), entry.linkpath ?? ''])
      // macOS keeps a file's attributes in a second file.
      return entry.type !== 'SymbolicLink' && !/(^|\/)\._[^/]*$/.test(path)
    },
  }).end(bytes)
  for (const [path] of links) mkdirSync(dirname(path), { recursive: true })
  // Every folder is there by now, so no link can be on the way to another.
  for (const [path, target] of links) symlinkSync(target, path)
  const [only, other] = entriesIn(tree)
  return only?.isDirectory() && !other && !hasLayout(tree) ? join(tree, only.name) : tree
}
