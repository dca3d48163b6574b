// A server's JSON Schemas, made fit to show to any provider.
import type { JsonObject } from 'dsh'
import { modernise, resolve } from '../../lib/json-schema.ts'
import { fieldsOf, isObject } from '../../lib/json.ts'
import { distinct } from './names.ts'

/** The schema to show the model, and the way back from arguments that follow it to the server's own. */
export function present(given: JsonObject): { schema: JsonObject; restore(args: JsonObject): JsonObject } {
  const whole = modernise(given)
  const linked = resolve(whole, whole.$ref)
  const { $ref: _ref, enum: _enum, not: _not, ...root } = isObject(linked) ? { ...whole, ...linked } : whole
  const { properties, required } = root as JsonObject
  const fields = Object.entries(fieldsOf(properties))
  // Anthropic allows only these characters in the name of a parameter.
  const tidy = (name: string): string => name.replaceAll(/[^\w.-]/gu, '_')
  const names = distinct(Object.keys(Object.fromEntries(fields)), 64, tidy)
  const originals = new Map([...names].map(([original, name]) => [name, original]))
  const renamed = {
    ...root,
    type: 'object',
    properties: Object.fromEntries(fields.map(([key, field]) => [names.get(key), field])),
    ...(Array.isArray(required) && { required: required.map((key) => names.get(key) ?? key) }),
  }
  return {
    // Again, for the references whose targets have been moved or renamed.
    schema: modernise(renamed, []),
    restore: (args) => Object.fromEntries(Object.entries(args).map(([key, arg]) => [originals.get(key) ?? key, arg])),
  }
}
