// Names that every provider takes.
import { sha256 } from '../../lib/files.ts'

const MAX_NAME = 64
const MAX_SERVER = 32

/**
 * A distinct name of at most `room` characters for each original, whatever their order. One that fits is kept, one that
 * only needs `tidy` gets that, and one that is too long or would clash also gets a digest of the original.
 */
export function distinct(
  originals: readonly string[],
  room: number,
  tidy: (name: string) => string,
): Map<string, string> {
  const claims = new Map<string, number>()
  for (const name of new Set(originals)) claims.set(tidy(name), (claims.get(tidy(name)) ?? 0) + 1)
  const nameFor = (original: string): string => {
    const name = tidy(original)
    if (name && name.length <= room && (name === original || claims.get(name) === 1)) return name
    const digest = sha256(original).slice(0, 8)
    let spare = tidy(`${name.slice(0, room - 9)}_${digest}`)
    for (let count = 1; claims.has(spare); count++) spare = tidy(`${name.slice(0, room - 14)}_${digest}_${count}`)
    return spare
  }
  return new Map(originals.map((original) => [original, nameFor(original)]))
}

const plain = (name: string): string => name.replaceAll(/[^\w-]/gu, '_')

/** `SERVER` never holds or touches a `__`, or a rule for one server would cover another. */
const serverId = (name: string): string => plain(name).split('_').filter(Boolean).join('_')

/** What a rule may call a server. One whose name is shortened for the model goes by its full name too. */
export const spellingsOf = (server: string): string[] =>
  [...new Set([server, ...(serverId(server).length > MAX_SERVER ? [serverId(server)] : [])])].map((id) => `mcp__${id}`)

/** `mcp__SERVER__` for each. */
export function prefixesOf(servers: readonly string[]): Map<string, string> {
  return new Map([...distinct(servers, MAX_SERVER, serverId)].map(([name, id]) => [name, `mcp__${id}__`]))
}

export function namesUnder(prefix: string, originals: readonly string[]): Map<string, string> {
  return new Map([...distinct(originals, MAX_NAME - prefix.length, plain)].map(([name, id]) => [name, prefix + id]))
}
