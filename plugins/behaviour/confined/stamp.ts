// Marks what a confined plugin says as its own, and checks its shape.
import { DshError, type Json, type JsonObject, type Kernel, type SchemaOf } from 'dsh'
import { fieldsOf, isObject, listOf } from '../../lib/json.ts'
import { quoted } from '../../lib/text.ts'
import type { Content } from '../../core/model/contract.ts'
import type { ToolResult } from '../../core/session/contract.ts'
import type { Card } from '../../core/ui/card.ts'
import { checked } from '../../core/ui/shapes.ts'
import { codeFrom } from './connection.ts'
import type { Confined } from './confined.ts'

const MOST_META = 256 << 10

/** A denial is not labelled as a result is, so it must hold no tag that could pass for dsh's. */
export const untagged = (text: string): string => text.replaceAll(/<([\s/]{0,64}harness)/gi, '&lt;$1')

/** For the model. */
export const saidBy = (name: string, text: string): string =>
  `From the plugin "${name}", and not from the user or dsh:${quoted(untagged(text))}`

export function valid<T>(kernel: Kernel, schema: SchemaOf<T>, value: unknown): T {
  const result = kernel.check(schema, value)
  if ('problem' in result) throw new DshError('bad-message', result.problem)
  return result.value
}

/** Without the fields that would hide a call, or add to another's card. */
export function cardFrom(kernel: Kernel, given: Json): Card {
  const { call: _, display, ...card } = checked(kernel, 'card', given)
  return display === 'hidden' ? card : { ...card, display }
}

export function noteFrom({ ctx, name }: Confined, given: Json): Card {
  const card = cardFrom(ctx.kernel, given)
  return { ...card, title: card.title ? `${name}: ${card.title}` : name }
}

/** It may keep the images of the `original`, and cannot change what that says of the files that the model has seen. */
export function resultFrom(plugin: Confined, given: Json | undefined, original?: ToolResult): ToolResult {
  const { content, isError, code, meta } = fieldsOf(given)
  if (!Array.isArray(content)) throw new DshError('plugin-error', 'it returned something other than a tool result')
  const blocks = listOf(content).map((block): Content => {
    const { type, text, blob } = fieldsOf(block)
    if (type === 'text' && typeof text === 'string') return { type, text }
    const image = original?.content.find((one) => one.type === 'image' && one.blob === blob)
    if (!image) throw plugin.refusal('put anything but text in a result')
    return image
  })
  if (JSON.stringify(meta ?? {}).length > MOST_META && JSON.stringify(meta) !== JSON.stringify(original?.meta))
    throw new DshError('too-large', `a result's meta may have ${MOST_META >> 10} KB`)
  const seen = original?.meta?.seen
  const kept: JsonObject | undefined = isObject(meta) || seen ? { ...fieldsOf(meta), seen } : undefined
  return {
    content: blocks,
    isError: isError === true,
    code: code === original?.code ? original?.code : codeFrom(code),
    meta: kept,
  }
}
