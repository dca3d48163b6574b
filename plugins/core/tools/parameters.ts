// A tool's `parameters` are a Schema or a JSON Schema.
import type { JsonObject, Kernel, SchemaOf } from 'dsh'
import { flawIn, modernise, problemWith, withDefaults } from '../../lib/json-schema.ts'
import { isObject } from '../../lib/json.ts'
import type { Tool } from './contract.ts'

/** The JSON Schema that the model is shown, or why there is none. */
export function shownSchema(kernel: Kernel, { parameters, outside }: Tool): JsonObject | string {
  const json = isObject(parameters) ? parameters : undefined
  const flaw = json && flawIn(json)
  if (flaw) return `its JSON Schema is wrong: ${flaw}`
  const shown =
    typeof parameters === 'function'
      ? (outside?.schema ?? kernel.jsonSchema(parameters))
      : json && { type: json.type, properties: {}, ...modernise(json) }
  return shown?.type === 'object'
    ? shown
    : "its parameters must be a Schema.object({ … }), or a JSON Schema with type: 'object'"
}

/** The arguments with their defaults filled in, or what is wrong with them. */
export function checkArguments(
  kernel: Kernel,
  { parameters }: Tool,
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
