// The names that dsh declares, and listeners for a name that nothing will ever dispatch.
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Kernel } from 'dsh'
import { everyWatched, type Watched } from './watched.ts'

export interface EventInfo {
  readonly mode: 'emit' | 'parallel' | 'serial' | 'waterfall'
  readonly parameters: readonly string[]
  /** The members of the union that a listener returns, as TypeScript. */
  readonly returns: readonly string[]
  /** A listener may return a promise. */
  readonly async: boolean
}

/** The build derives these from the contracts. */
export interface Names {
  readonly events: Readonly<Record<string, EventInfo | undefined>>
  readonly logEvents: readonly string[]
  /** The members of each. */
  readonly services: Readonly<Record<string, readonly string[] | undefined>>
}

let names: Names | undefined

export function namesOf({ dirs }: Kernel): Names {
  if (names) return names
  names = JSON.parse(readFileSync(join(dirs.install, 'dist/names.json'), 'utf8')) as Names
  Object.setPrototypeOf(names.events, null)
  return names
}

/** What other harnesses call an event, in lower case and without its punctuation. */
const ELSEWHERE: readonly (readonly [RegExp, string])[] = [
  [/^(pretooluse|toolcall|toolexecutebefore|beforetool\w*|tools?before\w*)$/, 'tools/guard'],
  [/^(posttooluse|toolresult|toolexecuteafter|aftertool\w*|tools?after\w*)$/, 'tools/post-execute'],
  [/^(userpromptsubmit|input|chatmessage)$/, 'agent/input'],
  [/^(stop|turnend|agentend|sessionidle)$/, 'agent/turn-pausing'],
  [/^(sessionstart|sessioncreated)$/, 'agent/open'],
  [/^(sessionend|sessionshutdown)$/, 'agent/close'],
]

/** Dispatched in the host's scope, or while no session is open, when a preset's rows are not there. */
const FOR_HOST = /^(control\/(main|methods)|eval\/trial|session\/(removed|forked))$/

/** The names that a plugin's code may dispatch. Types are gone by now, so any that is not only listened to counts. */
const dispatchedBy = ({ code }: Watched): string[] =>
  [...code.matchAll(/(\.on\(\s*)?["'`]([\w.:/-]+)["'`]/g)].flatMap(([, heard, name]) => (heard ? [] : name!))

const bare = (name: string): string => name.toLowerCase().replaceAll(/[^a-z]/g, '')
const familyOf = (name: string): string => name.split('/')[0]!.replace(/s$/, '')

/** As `kernel.suggest`, but it also knows an event by its last word, or by another harness's name for it. */
export function suggestName(kernel: Pick<Kernel, 'suggest'>, word: string, known: readonly string[]): string {
  const meant =
    known.find((name) => bare(name) === bare(word) || name.endsWith(`/${word}`)) ??
    ELSEWHERE.find(([pattern, name]) => pattern.test(bare(word)) && known.includes(name))?.[1]
  return meant ? `; did you mean "${meant}"?` : kernel.suggest(word, known)
}

/** Why a listener of `event` will not be called, if that is so. Ask once the other rows have loaded. */
export function unheard(plugin: Watched, event: string, onHost: boolean): string | undefined {
  const { kernel } = plugin.ctx
  const { events, logEvents } = namesOf(kernel)
  if (events[event]) {
    // A service may listen on the plugin's behalf, and then sees to it that the plugin is there.
    if (onHost || !FOR_HOST.test(event) || !plugin.code.includes(`"${event}"`)) return
    const when = event.startsWith('session/') ? 'is called only while a session is open' : 'is never called'
    return `${event} is an event of the host, so this listener ${when}. Give the plugin's row "scope: host"`
  }
  const start = `there is no event "${event}", so this listener is never called`
  const others = everyWatched().filter((other) => other.ctx.kernel === kernel)
  const isDispatched = others.some(({ code }) =>
    [...code.matchAll(/\.(?:emit|serial|parallel|waterfall)\(\s*["'`]([^"'`]+)/g)].some(([, name]) => name === event),
  )
  if (isDispatched) return
  if (logEvents.includes(event)) return `${start}. That is a log event: listen to session/event, and test event.type`
  const known = Object.keys(events)
  const hint = suggestName(kernel, event, known)
  const own = others.flatMap(dispatchedBy)
  // The name may be dispatched through a constant.
  if (own.includes(event) && others.some(({ code }) => /\.(emit|serial|parallel|waterfall)\([^"'`]/.test(code))) return
  const near =
    hint ||
    kernel.suggest(
      event,
      own.filter((name) => name.includes('/') && name !== event),
    )
  if (near) return start + near
  // Any other family may be that of a plugin which is not installed.
  const kin = known.filter((name) => familyOf(name) === familyOf(event))
  if (kin.length) return `${start}. There are ${kin.join(', ')}`
  if (!event.includes('/')) return `${start}. The events are in ${join(kernel.dirs.install, 'docs/reference/api.md')}`
}
