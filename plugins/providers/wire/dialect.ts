import { Schema, type Infer, type Json, type SchemaOf } from 'dsh'

/** How a provider departs from the plain wire format. docs/reference/dialects.md describes each setting. */
export type Dialect = Partial<Infer<typeof dialect>>

export const levels = ['off', 'low', 'medium', 'high', 'max'] as const

/** Schemastery fills in a missing object as `{}`, which would hide the catalog's value. */
export const optional = <T>(schema: Schema<T, never>): SchemaOf<T | undefined> => schema.default(undefined as never)

export const dialect = Schema.object({
  thinking: Schema.union([
    'effort',
    'budget',
    'switch',
    'reasoning',
    'toggle',
    'enable',
    'hybrid',
    'template',
    'none',
  ]).description('How a level of thinking is sent.'),
  efforts: optional(
    Schema.object(Object.fromEntries(levels.map((level) => [level, Schema.string()]))).description(
      "The provider's word for each level.",
    ),
  ),
  sendThinking: Schema.union(['received', 'always', 'never']).description('When earlier thinking is sent back.'),
  maxTokensField: Schema.union(['max_tokens', 'max_completion_tokens']).description(
    'Chat: the field that holds the output limit.',
  ),
  streamUsage: Schema.boolean().description('Chat: ask for token counts. True by default.'),
  callSignature: Schema.string().description('Chat: the thought signature for calls that have none.'),
  resultNames: Schema.boolean().description('Chat: name the tool in each result.'),
  cacheMarks: Schema.boolean().description('Send cache_control marks. True by default on Messages.'),
  cacheKey: Schema.boolean().description('Send a steady prompt_cache_key for each session.'),
  callIds: Schema.union(['any', 'plain', 'nine']).description('The shape of call id that the model takes.'),
  userAfterResult: Schema.boolean().description('Chat: false if no user message may follow a tool result.'),
  parallelCalls: Schema.boolean().description('Chat: false if a message may hold only one call.'),
  toolChoice: Schema.boolean().description('Chat: false if tool_choice "none" is refused or ignored.'),
  schemaHints: Schema.boolean().description("Send the patterns and formats of tools' schemas."),
  images: Schema.boolean().description('False for a model that takes no images.'),
  applyPatch: Schema.boolean().description('Offer apply_patch in place of edit.'),
  body: optional(Schema.dict(Schema.any<Json>()).description('More fields for every request.')),
})
