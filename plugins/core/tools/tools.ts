import {
  definePlugin,
  DshError,
  Registry,
  Schema,
  Service,
  type Context,
  type Dispose,
  type Infer,
  type JsonObject,
  type Scope,
} from 'dsh'
import { clipped, singleSpaced } from '../../lib/text.ts'
import type { Agent } from '../agent/contract.ts'
import type { ToolResult } from '../session/contract.ts'
import { redacted } from '../ui/redacted.ts'
import type { CallLabel, Tool, ToolCall, Tools } from './contract.ts'
import { checkArguments, shownSchema } from '../../lib/parameters.ts'
import { Pipeline, type Registration } from './pipeline.ts'
import { schedule } from './scheduler.ts'

const Config = Schema.object({
  timeout: Schema.number().min(0).default(600).description('Seconds that a call may take, unless its tool says.'),
  concurrency: Schema.natural().min(1).default(10).description('How many concurrent calls run at once.'),
})

class ToolService extends Service implements Tools {
  private readonly registry = new Registry<Registration>('tool')
  private readonly pipeline: Pipeline

  constructor(
    ctx: Context,
    private readonly config: Infer<typeof Config>,
  ) {
    super(ctx, 'tools')
    this.pipeline = new Pipeline(ctx, this.registry, config.concurrency)
  }

  register<A>(given: Tool<A>): Dispose {
    const tool = given as unknown as Tool
    const refuse = (why: string): DshError =>
      new DshError('bad-tool', `cannot register the tool ${JSON.stringify(tool.name)}: ${why}`)
    if (!/^[\w-]{1,64}$/.test(tool.name ?? '')) throw refuse('a name has 1 to 64 letters, digits, "_" or "-"')
    if (typeof tool.execute !== 'function') throw refuse('it has no execute function')
    const parameters = shownSchema(this.ctx.kernel, tool)
    if (typeof parameters === 'string') throw refuse(parameters)
    const timeout = Number(this.intercepted().timeout ?? tool.timeout ?? this.config.timeout)
    const spec = { name: tool.name, description: tool.description ?? '', parameters, by: this.ctx.row.id }
    return this.registry.add(this.ctx, tool.name, { tool, row: this.ctx.row, timeout, spec })
  }

  get(scope: Scope, name: string): Tool | undefined {
    return this.registry.get(scope, name)?.value.tool
  }

  specs(scope: Scope): ReturnType<Tools['specs']> {
    return this.registry.list(scope).map(({ value }) => value.spec)
  }

  describe(scope: Scope, name: string, args: JsonObject): string {
    return this.label(scope, name, args).title
  }

  label(scope: Scope, name: string, args: JsonObject): CallLabel {
    const found = this.registry.get(scope, name)
    const tool = found?.value.tool
    const { kernel, logger } = this.ctx
    const checked = (tool?.summary || tool?.locations) && checkArguments(kernel, tool, args)
    let [about, locations]: [string | undefined, CallLabel['locations']] = [undefined, undefined]
    try {
      if (checked && 'value' in checked) {
        about = tool.summary && redacted({ scope }, String(tool.summary(checked.value)))
        locations = tool.locations?.(checked.value)?.filter(({ path }) => typeof path === 'string')
      }
    } catch (error) {
      logger.warn('the tool "%s" of "%s" cannot describe a call: %s', name, found?.by, kernel.explain(error))
    }
    about ??= Object.keys(args).length ? JSON.stringify(args) : ''
    return { title: clipped(singleSpaced(`${name} ${about}`.slice(0, 1000)), 200), kind: tool?.kind, locations }
  }

  runOpenCalls(agent: Agent, signal: AbortSignal): Promise<void> {
    const { pipeline } = this
    const turnWaits = () => agent.session.state.turn?.questions.some(({ answer }) => answer === undefined)
    const jobs = agent.session.state.openCalls.map(({ block }) => ({
      get concurrent() {
        return pipeline.isConcurrent(agent, block.name)
      },
      run: async () => (turnWaits() ? undefined : pipeline.runOpen(agent, block, signal)),
    }))
    return schedule(jobs, this.config.concurrency, signal)
  }

  rehearse(...[agent, call, { execute }]: Parameters<Tools['rehearse']>): ReturnType<Tools['rehearse']> {
    return this.pipeline.rehearse(agent, call, execute)
  }

  runNested(parent: ToolCall, call: { id: string; name: string; args: JsonObject }): Promise<ToolResult> {
    return this.pipeline.runNested(parent, call)
  }
}

/** The scoped registry of tools, and the pipeline that every call passes through. */
export default definePlugin({
  name: 'tools',
  Config,
  apply(ctx, config) {
    const tools = new ToolService(ctx, config)
    ctx.on('agent/request', async ({ agent }, next) => {
      const plan = await next()
      const offered = agent.scope.waterfall('tools/offer', agent, () => tools.specs(agent.scope))
      return { ...plan, tools: [...plan.tools, ...offered] }
    })
  },
})
