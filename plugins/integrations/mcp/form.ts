// A server's request for input, put to the person as questions.
import type { ElicitRequestParams, ElicitResult } from '@modelcontextprotocol/client'
import type { Json, JsonObject } from 'dsh'
import { fieldsOf, fillForm, saidIn, YES, type FieldQuestion } from '../../lib/form.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { problemWith } from '../../lib/json-schema.ts'

/** Rejects, and so suspends the turn, at the first question that has no logged answer yet. */
export async function fillIn(
  call: ToolCall,
  server: string,
  key: string,
  params: ElicitRequestParams,
): Promise<ElicitResult> {
  const intro = `The MCP server ${JSON.stringify(server)} asks: ${String(params.message).slice(0, 2000)}`
  const ask = ({ key: part, text, detail }: FieldQuestion): Json =>
    call.ask({ key: `${key}:${part}`, kind: 'question', text, detail: { ...detail, tool: call.tool.name } })
  const agrees = (part: string, text: string, yes: string): boolean =>
    YES.test(saidIn(ask({ key: part, text: `${intro}\n${text}`, detail: { version: 1, choices: [yes, 'no'] } })) ?? '')

  if (params.mode === 'url') {
    const done = agrees('url', `If you trust this address, open it, then answer "done": ${params.url}`, 'done')
    return { action: done ? 'accept' : 'decline' }
  }
  const schema = params.requestedSchema as JsonObject
  if (!fieldsOf(schema).length)
    return agrees('ok', 'Go ahead?', 'yes') ? { action: 'accept', content: {} } : { action: 'decline' }
  const values = await fillForm({ text: intro, schema, problem: problemWith, ask })
  return typeof values === 'string'
    ? { action: values }
    : { action: 'accept', content: values as ElicitResult['content'] }
}
