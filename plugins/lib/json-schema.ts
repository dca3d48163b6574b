// JSON Schemas that others wrote: made fit to show to any provider, and to check values against.
import { runInNewContext } from 'node:vm'
import type { Json, JsonObject } from 'dsh'
import { fieldsOf, isObject } from './json.ts'

const TYPES = new Set<Json>(['object', 'array', 'string', 'number', 'integer', 'boolean', 'null'])
const ONE_SCHEMA = /^(items|additionalProperties|propertyNames|contains|not|if|then|else)$/
const SCHEMA_LISTS = /^(anyOf|oneOf|allOf|prefixItems)$/
const SCHEMA_MAPS = /^(properties|patternProperties|\$defs|definitions)$/
const MAX_DEPTH = 80
const IDS = ['$schema', '$id', 'id']
const PATTERN_MS = 250
const EXAMPLES = new Map([
  ['date', '2030-01-31'],
  ['time', '09:30:00Z'],
  ['date-time', '2030-01-31T09:30:00Z'],
  ['duration', 'P1DT2H'],
  ['uri', 'https://example.com/a'],
  ['url', 'https://example.com/a'],
  ['email', 'name@example.com'],
  ['uuid', '123e4567-e89b-42d3-a456-426614174000'],
])

const isText = (value: unknown): value is string => typeof value === 'string'
/** What the value of each plain keyword must be. */
const KINDS: [RegExp, (value: unknown) => boolean][] = [
  [/^(title|description|format|pattern|\$comment|content(Encoding|MediaType))$/, isText],
  [/^(minimum|maximum|exclusiveM(in|ax)imum)$/, Number.isFinite],
  [/^m(in|ax)(Length|Items|Properties|Contains)$/, (value) => Number.isInteger(value) && Number(value) >= 0],
  [/^multipleOf$/, (value) => typeof value === 'number' && value > 0],
  [/^(uniqueItems|readOnly|writeOnly|deprecated)$/, (value) => typeof value === 'boolean'],
  [/^examples$/, Array.isArray],
]

export function resolve(root: JsonObject, pointer: Json | undefined): Json | undefined {
  if (typeof pointer !== 'string' || !/^#(\/|$)/.test(pointer)) return
  const keys = pointer.split('/').map((key) => key.replaceAll('~1', '/').replaceAll('~0', '~'))
  const step = (at: Json | undefined, key: string): Json | undefined =>
    typeof at === 'object' && at && Object.hasOwn(at, key) ? (at as JsonObject)[key] : undefined
  return keys.slice(1).reduce(step, root)
}

/**
 * Draft 2020-12. Providers refuse a whole request for one keyword that is malformed, or is in an older draft's form.
 * `flaw` hears of each part that is left out for being malformed.
 */
export function modernise(
  root: JsonObject,
  omit: readonly string[] = IDS,
  flaw?: (path: readonly string[], value: unknown) => void,
): JsonObject {
  function keyword(schema: JsonObject, key: string, value: Json | undefined, path: string[]): [string, Json?] {
    const inner = (one: Json | undefined, at?: string | number): Json =>
      visit(one, at === undefined ? [...path, key] : [...path, key, String(at)])
    if (key === 'items' && Array.isArray(value)) return ['prefixItems', value.length ? value.map(inner) : undefined]
    if (ONE_SCHEMA.test(key)) return [key, typeof value === 'boolean' ? value : inner(value)]
    if (SCHEMA_LISTS.test(key)) return [key, Array.isArray(value) && value.length ? value.map(inner) : undefined]
    if (SCHEMA_MAPS.test(key)) {
      if (!isObject(value)) flaw?.([...path, key], value)
      const named = Object.entries(fieldsOf(value))
      return [key, Object.fromEntries(named.map(([name, one]) => [name, inner(one, name)]))]
    }
    if (key === 'required') return [key, Array.isArray(value) ? [...new Set(value.filter(isText))] : undefined]
    if (key === 'enum') return [key, Array.isArray(value) && value.length ? [...new Set(value)] : undefined]
    if (key === 'type') {
      const types = [...new Set([value ?? ''].flat())]
      const known = types.length && types.every((type) => TYPES.has(type))
      return [key, known ? (isText(value) ? value : types) : undefined]
    }
    if (key === '$ref') return [key, isObject(resolve(root, value)) ? value : undefined]
    if (key.startsWith('exclusiveM') && typeof value === 'boolean') {
      const bound = [schema[key.slice('exclusive'.length).toLowerCase()]].find(Number.isFinite)
      return keyword(schema, key, value ? bound : null, path)
    }
    if (KINDS.some(([keys, fits]) => keys.test(key) && !fits(value))) return [key]
    return [key, omit.includes(key) || (value === null && key !== 'const' && key !== 'default') ? undefined : value]
  }
  function visit(schema: Json | undefined, path: string[]): JsonObject {
    if (!isObject(schema) && schema !== true) flaw?.(path, schema)
    if (!isObject(schema) || path.length > MAX_DEPTH) return {}
    const pairs = Object.entries(schema).map(([key, value]) => {
      const pair = keyword(schema, key, value, path)
      const meant = value !== undefined && !omit.includes(key) && !(key.startsWith('exclusiveM') && value === false)
      const lost = pair[1] === undefined || (key === 'pattern' && flaw && !isPattern(String(value)))
      const emptyTuple = /^(items|prefixItems)$/.test(key) && Array.isArray(value) && !value.length
      if (meant && lost && !emptyTuple) flaw?.([...path, key], value)
      return pair
    })
    return Object.fromEntries(pairs.filter(([, value]) => value !== undefined))
  }
  return visit(root, [])
}

function isPattern(text: string): boolean {
  try {
    return Boolean(RegExp(text, 'u'))
  } catch {
    return false
  }
}

const ADVICE = new Map([
  ['type', `the types are ${[...TYPES].join(', ')}`],
  ['required', 'it is a list of names, beside "properties"'],
  ['pattern', 'it is the text of a regular expression that compiles with the flag u'],
  ['$ref', 'it must point into this schema, as "#/$defs/name" does'],
])

/** Whether JSON would lose something of it, as of a function or an instance of a class. */
function isLive(value: unknown, depth = 0): boolean {
  if (typeof value !== 'object' || !value) return typeof value === 'function' || typeof value === 'bigint'
  if (isObject(value) && Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype)) return true
  return depth > MAX_DEPTH || Object.values(value).some((inner) => isLive(inner, depth + 1))
}

/** What is wrong with a schema itself, for its author. */
export function flawIn(schema: JsonObject): string | undefined {
  if (isLive(schema))
    return 'it must be plain JSON, with no cycle and no Schema in it. For zod, give z.toJSONSchema(schema)'
  let first: string | undefined
  modernise(schema, IDS, (path, value) => {
    const advice = path.at(-2) === 'properties' ? 'write { type: … }' : ADVICE.get(path.at(-1)!)
    first ??= `${path.join('.')} cannot be ${JSON.stringify(value)?.slice(0, 100)}${advice ? `; ${advice}` : ''}`
  })
  return first
}

/** A copy, in which each property that is absent has its `default`. It does not look into a choice of schemas. */
export function withDefaults(root: JsonObject, value: Json, given: Json | undefined = root): Json {
  const schema = { ...fieldsOf(resolve(root, fieldsOf(given).$ref)), ...fieldsOf(given) }
  if (Array.isArray(value)) return value.map((item) => withDefaults(root, item, schema.items ?? {}))
  if (!isObject(value)) return value
  const fields = new Map(Object.entries(fieldsOf(schema.properties)))
  const defaults = [...fields].map(([key, field]) => [key, structuredClone(fieldsOf(field).default)])
  const own = Object.entries(value).flatMap(([key, item]) =>
    item === undefined ? [] : [[key, withDefaults(root, item, fields.get(key) ?? {})]],
  )
  return Object.fromEntries([...defaults.filter(([, item]) => item !== undefined), ...own])
}

/** The keyword that an error's location names. The location goes through each `$ref` on the way. */
function keywordAt(root: JsonObject, location: string): Json | undefined {
  const step = (at: Json | undefined, key: string): Json | undefined =>
    !isObject(at) && !Array.isArray(at)
      ? undefined
      : key === '$ref'
        ? resolve(root, resolve(at as JsonObject, '#/$ref'))
        : resolve(at as JsonObject, `#/${key}`)
  return decodeURI(location).split('/').slice(1).reduce(step, root)
}

function validate(schema: JsonObject, value: unknown): string | undefined {
  const { Validator } = require('@cfworker/json-schema') as typeof import('@cfworker/json-schema')
  const { errors } = new Validator(schema, '2020-12').validate(value)
  const specific = errors.filter(({ keyword }) => !/^(properties|items|prefixItems|\$ref|false|allOf)$/.test(keyword))
  const lines = (specific.length ? specific : errors).slice(0, 3).map((one) => {
    const { instanceLocation, keyword, keywordLocation, error } = one
    const where = decodeURI(instanceLocation).slice(2)
    // The model may not have been shown either.
    const wanted = keyword === 'pattern' || keyword === 'format' ? keywordAt(schema, keywordLocation) : undefined
    const example = isText(wanted) && EXAMPLES.has(wanted) ? `, such as ${EXAMPLES.get(wanted)}` : ''
    const text = !isText(wanted)
      ? error
      : keyword === 'pattern'
        ? `Send text that matches /${wanted}/.`
        : `Send text in the format "${wanted}"${example}.`
    return `${where && `${where}: `}${text.slice(0, 300).toWellFormed()}`
  })
  return lines.join(' ') || undefined
}

/** Leaves out each pattern that is in another dialect. */
const withOwnPatterns = (json: string): JsonObject =>
  JSON.parse(json, (key, value: Json) => (key === 'pattern' && isText(value) && !isPattern(value) ? undefined : value))

/**
 * What is wrong with the value. With `wording`, patterns and formats are checked as well. A schema that cannot be
 * applied passes the value, for its owner to check, unless this check is the `last`.
 */
export function problemWith(
  schema: JsonObject,
  value: unknown,
  { wording = false, last = false } = {},
): string | undefined {
  try {
    const problem = validate(modernise(schema, [...IDS, 'pattern', 'format']), value)
    const json = wording && !problem ? JSON.stringify(modernise(schema, IDS)) : ''
    if (!/"(pattern|format)":"/.test(json)) return problem
    // A pattern may take for ever, and only a script can be given a time limit.
    const check = (): string | undefined => validate(withOwnPatterns(json), value)
    return runInNewContext('check()', { check }, { timeout: PATTERN_MS })
  } catch (error) {
    return last ? `The value could not be checked (${(error as Error).message}). Send a shorter one.` : undefined
  }
}
