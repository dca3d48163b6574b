// Parameters that are described by a Schema or by a JSON Schema.
import type { JsonObject, Kernel, SchemaOf } from 'dsh'
import { flawIn, modernise, problemWith, withDefaults } from './json-schema.ts'
import { isObject } from './json.ts'

/** `outside.schema` is shown in place of the parameters' own. */
type Described = { parameters: unknown; outside?: { schema: JsonObject } }

/** The JSON Schema that the model is shown, or why there is none. */
export function shownSchema(kernel: Kernel, { parameters, outside }: Described): JsonObject | string {
  const json = isObject(parameters) ? parameters : undefined
  const flaw = json && flawIn(json)
  if (flaw) return `its JSON Schema is wrong: ${flaw}`
  const own = (): JsonObject | undefined =>
    typeof parameters === 'function'
      ? kernel.jsonSchema(parameters as unknown as SchemaOf<unknown>)
      : json && { type: json.type, properties: {}, ...modernise(json) }
  const shown = parameters ? (outside?.schema ?? own()) : undefined
  return shown?.type === 'object'
    ? shown
    : "its parameters must be a Schema.object({ … }), or a JSON Schema with type: 'object'"
}

/** The arguments with their defaults filled in, or what is wrong with them. */
export function checkArguments(
  kernel: Kernel,
  { parameters }: Described,
  args: JsonObject,
): { value: JsonObject } | { problem: string } {
  if (isObject(parameters)) {
    const value = withDefaults(parameters, args) as JsonObject
    const problem = problemWith(parameters, value, { wording: true, last: true })
    return problem ? { problem } : { value }
  }
  const checked = kernel.check(parameters as SchemaOf<JsonObject>, args)
  if ('value' in checked) return checked
  const required = (kernel.jsonSchema(parameters as SchemaOf<JsonObject>).required ?? []) as readonly string[]
  const missing = required.filter((key) => args[key] === undefined && key !== checked.path[0])
  return { problem: checked.problem + (missing.length ? `. Also missing: ${missing.join(', ')}` : '') }
}
