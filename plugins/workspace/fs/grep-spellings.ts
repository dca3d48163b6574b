// What other harnesses call grep's options.
import type { Json, JsonObject } from 'dsh'

/** The arguments that one stands for. Undefined if that is not certain. */
function meaning(key: string, value: Json, given: JsonObject): JsonObject | undefined {
  const name = key.toLowerCase().replaceAll(/[_-]/g, '')
  if (/^(include|includepattern|filepattern|fileglob)$/.test(name)) return { glob: value }
  if (name === 'globpattern' && 'pattern' in given) return { glob: value }
  if (name === 'query') return { pattern: value }
  if (name === 'dirpath') return { path: value }
  if (/^(i|caseinsensitive)$/.test(name)) return { ignore_case: value }
  if (name === 'casesensitive' && typeof value === 'boolean') return { ignore_case: !value }
  if (/^fixedstrings?$/.test(name) || key === '-F') return { literal: value }
  if (/^isregexp?$/.test(name) && typeof value === 'boolean') return { literal: !value }
  if (/^(fileswithmatches|namesonly)$/.test(name) || key === '-l') return { files_only: value }
  if (name === 'outputmode' && value === 'files_with_matches') return { files_only: true }
  if ((name === 'outputmode' && value === 'content') || key === '-n') return {}
  if (name === 'contextlines' || key === '-C') return { context: value }
  // Lines on both sides include those that were asked for.
  const sides = [given['-A'] ?? 0, given['-B'] ?? 0]
  if (/^-[AB]$/.test(key) && sides.every((side) => typeof side === 'number')) return { context: Math.max(...sides) }
}

export function correctGrep(given: JsonObject): { args: JsonObject; changes: string[] } {
  const args = new Map(Object.entries(given))
  const changes: string[] = []
  for (const [key, value = null] of Object.entries(given)) {
    const meant = meaning(key, value, given)
    const [name, now] = Object.entries(meant ?? {})[0] ?? []
    if (!meant || (name && (args.get(name) ?? now) !== now)) continue
    args.delete(key)
    if (name) args.set(name, now)
    changes.push(name ? `${name} was given as ${key}` : `${key} was not needed, and is left out`)
  }
  return { args: Object.fromEntries(args), changes }
}
