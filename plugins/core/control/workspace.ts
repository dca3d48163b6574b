// Files that a prompt mentions.
import { basename, relative } from 'node:path'
import { DshError } from 'dsh'
import type { Agent } from '../agent/contract.ts'
import type { Fs } from '../../workspace/fs/contract.ts'
import type { ImageBlock } from '../model/contract.ts'
import { imageType } from '../model/images.ts'

/** The `documents` plugin scales down what providers would refuse. */
const MAX_IMAGE_BYTES = 40 * 2 ** 20
/** In a larger workspace, completion searches only the first so many files. */
const MAX_WALKED = 50_000
const MAX_MATCHES = 30

export async function attachImage(fs: Fs, agent: Agent, given: string): Promise<ImageBlock | undefined> {
  const path = await fs.realpath(agent, given).catch(() => undefined)
  const info = path && (await fs.stat(agent, path).catch(() => undefined))
  if (!path || !info || info.kind !== 'file') return
  const bytes = await fs.read(agent, path, { start: 0, length: Math.min(info.size, MAX_IMAGE_BYTES + 1) })
  return imageType(bytes) ? storeImage(agent, bytes, given) : undefined
}

export async function storeImage({ session }: Agent, bytes: Uint8Array, name: string): Promise<ImageBlock> {
  const type = imageType(bytes)
  if (!type) throw new DshError('usage', `${name} is not a PNG, JPEG, GIF or WebP image`)
  if (bytes.length > MAX_IMAGE_BYTES) {
    throw new DshError('too-large', `${name} is over 40 MB, the most that an image may be; use a smaller copy`)
  }
  return { type: 'image', mediaType: `image/${type}`, blob: (await session.putBlob(bytes, type)).blob }
}

/** Lower is better: the start of the name or the path, a part of the name, a part of the path, its letters in order. */
function rank(path: string, query: string): number | undefined {
  const name = basename(path)
  if (name.startsWith(query) || path.startsWith(query)) return 0
  if (path.includes(query)) return name.includes(query) ? 1 : 2
  let from = 0
  for (const letter of query) if (!(from = path.indexOf(letter, from) + 1)) return
  return 3
}

export async function matchFiles(
  fs: Fs,
  agent: Agent,
  query: string,
  signal: AbortSignal = new AbortController().signal,
): Promise<string[]> {
  const root = await fs.realpath(agent, '.')
  const wanted = query.replace(/^\.\//, '').toLowerCase()
  const found: { file: string; score: number }[] = []
  let walked = 0
  for await (const file of fs.walk(agent, root, signal)) {
    const place = rank(file.slice(root.length + 1).toLowerCase(), wanted)
    if (place !== undefined) found.push({ file, score: place * 10_000 + file.length })
    if (++walked >= MAX_WALKED) break
  }
  const matches: string[] = []
  for (const { file } of found.toSorted((a, b) => a.score - b.score)) {
    if (await agent.scope.serial('fs/hide', agent, file)) continue
    if (matches.push(relative(root, file)) >= MAX_MATCHES) break
  }
  return matches
}
