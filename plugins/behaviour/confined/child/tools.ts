// `ctx.tools` in a confined plugin.
import { DshError, type Dispose, type JsonObject, type Kernel } from 'dsh'
import type { ToolResult } from '../../../core/session/contract.ts'
import { textOf } from '../../../core/session/transcript.ts'
import type { OfferedTool, Tool, ToolCall } from '../../../core/tools/contract.ts'
import { failed, toResult } from '../../../core/tools/invoke.ts'
import { checkArguments, shownSchema } from '../../../lib/parameters.ts'
import type { CallData } from '../protocol.ts'
import { callOf } from './agent.ts'
import type { Runtime, Serving } from './runtime.ts'

function register(runtime: Runtime, tool: Tool): Dispose {
  const kernel = runtime.kernel as Kernel
  const { name, description, timeout, kind, direct } = tool
  const refuse = (why: string): DshError =>
    new DshError('bad-tool', `cannot register the tool ${JSON.stringify(name)}: ${why}`)
  if (!/^[\w-]{1,64}$/.test(name ?? '')) throw refuse('a name has 1 to 64 letters, digits, "_" or "-"')
  if (typeof tool.execute !== 'function') throw refuse('it has no execute function')
  const schema = shownSchema(kernel, tool)
  if (typeof schema === 'string') throw refuse(schema)

  function summaryOf(args: JsonObject): unknown {
    const checked = tool.summary && checkArguments(kernel, tool, args)
    return checked && 'value' in checked
      ? runtime.attempt(`the summary of ${name}`, () => tool.summary?.(checked.value))
      : undefined
  }

  async function run(data: CallData, serving: Serving): Promise<object> {
    const checked = checkArguments(kernel, tool, data.args)
    const problem = 'problem' in checked ? checked.problem : tool.outside?.problem(checked.value)
    if (problem || !('value' in checked))
      return { result: failed('bad-arguments', `Wrong arguments for ${name}: ${problem}`) }
    const args = Object.freeze(checked.value)
    // The deadline comes first, and its message says more.
    if (timeout !== undefined) serving.allow(timeout ? timeout + 5 : Infinity)
    const result = toResult(await tool.execute(args, { ...callOf(runtime, data, serving), tool, args }))
    const present = (): unknown => tool.present?.(args, { ...result, text: textOf(result.content) })
    return { result, card: result.isError ? undefined : runtime.attempt(`the card of the tool "${name}"`, present) }
  }

  const spec = { description, schema, timeout, kind, direct, summarises: Boolean(tool.summary) }
  return runtime.register('tool', name, spec, (method, { call, args }, serving) =>
    method === 'summary' ? summaryOf(args as JsonObject) : run(call as CallData, serving),
  ).dispose
}

export function toolsOf(runtime: Runtime, own: (dispose: Dispose) => Dispose): object {
  const { link } = runtime
  const specs = (): OfferedTool[] => link.askNow('tools', {})
  return {
    register: (tool: Tool) => own(register(runtime, tool)),
    specs,
    get: (_scope: unknown, name: string) => specs().find((one) => one.name === name),
    runNested: (parent: ToolCall, { name, args }: { name: string; args: JsonObject }): Promise<ToolResult> =>
      link.ask('call', { of: runtime.lent.get(parent?.signal), name, args }),
  }
}
