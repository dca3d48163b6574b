// Plugins run without a type check, so what a listener returns is checked against its event's contract.
import { DshError } from 'dsh'
import { inspect } from 'node:util'
import { isObject } from '../../lib/json.ts'
import type { EventInfo } from './names.ts'

type Fields = Record<string, unknown>

const isBlocks = (value: unknown): boolean =>
  Array.isArray(value) && value.every((one) => typeof one?.type === 'string')
const hasKind = (...kinds: string[]): [string, (value: Fields) => boolean] => [
  `{ kind: ${kinds.map((kind) => `'${kind}'`).join(' | ')}, reason }`,
  ({ kind }) => kinds.includes(kind as string),
]

/** How to write each named type, and its test. Any other is known only to be an object. */
const SHAPES: Record<string, [written: string, fits: (value: Fields) => boolean] | undefined> = {
  Verdict: hasKind('allow', 'ask', 'deny'),
  Denial: hasKind('deny'),
  Review: hasKind('allow', 'deny', 'pass'),
  Stop: ['{ stop: string }', ({ stop }) => typeof stop === 'string'],
  ToolResult: ["{ content: [{ type: 'text', text }] }", ({ content }) => isBlocks(content)],
  Reply: ['{ content: [block], stop }', ({ content }) => isBlocks(content)],
  RequestPlan: [
    '{ route, parts, tools }',
    (plan) => isObject(plan.route) && [plan.parts, plan.tools].every(Array.isArray),
  ],
}

function fits(value: unknown, type: string): boolean {
  if (type === 'unknown' || (type === 'Json' && value !== undefined)) return true
  if (type === 'void') return !value
  if (type === 'true') return value === true
  if (type === 'string' || type === 'boolean') return typeof value === type
  const [, key, literal] = /^\{ (\w+): (?:'(\w+)')?/.exec(type) ?? []
  if (!key && type.endsWith('[]')) return Array.isArray(value)
  if (!isObject(value)) return false
  if (key) return literal ? value[key] === literal : value[key] !== undefined
  return SHAPES[type]?.[1](value) ?? true
}

export const isPromise = (value: unknown): value is PromiseLike<unknown> =>
  typeof (value as PromiseLike<unknown> | undefined)?.then === 'function'

/** What is wrong with `value` as a listener's answer. `passed` is what `next()` gave it. */
export function problemWith(value: unknown, info: EventInfo, passed: unknown): string | undefined {
  if (isPromise(value)) return 'returned a promise, but dsh does not wait for this event. Take out "async"'
  if ((info.mode === 'serial' && !value) || info.returns.some((type) => fits(value, type))) return
  const expected = info.returns.map((type) => (type === 'void' ? 'nothing' : (SHAPES[type]?.[0] ?? type)))
  // Values may hold secrets or whole files, so an object is known by its keys.
  const keys =
    isObject(value) && Object.keys(value).map((key) => (key === 'kind' ? `kind: ${inspect(value.kind)}` : key))
  const given = keys
    ? `{ ${keys.join(', ')} }`
    : Array.isArray(value)
      ? 'a list'
      : typeof value === 'string'
        ? 'a string'
        : inspect(value)
  const advice = isPromise(passed) ? '. To build on the rest, start from: await next()' : ''
  return `returned ${given}, and must return ${expected.join(' or ')}${advice}`
}

function refuseNonJson(key: string, value: unknown): unknown {
  if (typeof value === 'function' || typeof value === 'symbol') throw new Error(`"${key}" is a ${typeof value}`)
  return value
}

/** Why a tool's output cannot become a result. Any value is shown as JSON, but `meta` is logged as it is. */
export function whyNotJson(output: unknown): string | undefined {
  if (typeof output === 'string') return
  try {
    if (!isObject(output) || !('content' in output)) return void JSON.stringify(output)
    JSON.stringify(output.content)
    JSON.stringify({ meta: output.meta }, refuseNonJson)
  } catch (error) {
    return DshError.describe(error).split('\n')[0]
  }
}
