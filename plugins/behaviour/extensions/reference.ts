// extension_services and extension_contract.
import { DshError, Schema, type Context, type Scope, type Services } from 'dsh'
import { readContracts, references, type Contracts, type Declaration } from './contracts.ts'

/** Past this many characters, the remaining types are named and not shown. */
const BUDGET = 9000
const CONFINED_SERVICES = ['tools', 'commands', 'prompt', 'ui', 'models', 'fs', 'shell', 'programs', 'policy']

export function registerReference(ctx: Context<'tools'>): void {
  const { kernel, tools } = ctx
  tools.register({
    name: 'extension_services',
    description: 'List the services and events that an extension can use.',
    parameters: Schema.object({}),
    readOnly: true,
    execute: async (_, { agent }) => overview(ctx, agent.scope, await readContracts(kernel.dirs.install)),
  })
  tools.register({
    name: 'extension_contract',
    description: 'Show the TypeScript declaration of one service, event or type.',
    parameters: Schema.object({ name: Schema.string().required() }),
    readOnly: true,
    summary: ({ name }) => name,
    async execute(args, { agent }) {
      const contracts = await readContracts(kernel.dirs.install)
      const name = args.name
        .trim()
        .replace(/^ctx\./, '')
        .replace(/^ctx$/, 'BaseContext')
      const found = contracts.declarations.filter((one) => one.name === name)
      if (found.length) return render(contracts, found, agent.scope)
      if (isRunning(agent.scope, name)) return `The service "${name}" is running, but dsh ships no contract for it.`
      const names = contracts.declarations.map((one) => one.name)
      const hint = kernel.suggest(name, names) || '; extension_services lists them'
      throw new DshError('no-contract', `There is no service, event or type ${JSON.stringify(name)}${hint}`)
    },
  })
}

const isRunning = (scope: Scope, name: string): boolean => scope.get(name as keyof Services) !== undefined

async function overview({ kernel }: Context, scope: Scope, contracts: Contracts): Promise<string> {
  const { EVENTS } = await import('../confined/protocol.ts')
  const of = (kind: Declaration['kind']): Declaration[] => contracts.declarations.filter((one) => one.kind === kind)
  const services = of('service')
  const line = (service: Declaration): string => {
    const members = references(contracts, service)[0]?.text.matchAll(/^ {2}(?:readonly )?(\w+)\??[(<:]/gm) ?? []
    return `- ${service.name}: ${[...new Set(Array.from(members, ([, name]) => name))].join(', ')}`
  }
  const provided = new Set(kernel.plugins().flatMap(({ provides }) => provides))
  const undeclared = [...provided].filter((name) => isRunning(scope, name) && !services.some((s) => s.name === name))
  const absent = services.filter(({ name }) => !isRunning(scope, name)).map(({ name }) => name)
  const logged = of('log event').map(({ name }) => name)
  return [
    'Running services, and their members. Name one in `inject`, then use it as ctx.NAME:',
    ...services.filter(({ name }) => isRunning(scope, name)).map(line),
    ...undeclared.map((name) => `- ${name} (no contract)`),
    ...(absent.length ? [`Not running here, so a plugin that injects one would wait: ${absent.join(', ')}`] : []),
    '\nEvents, for ctx.on(NAME, listener). A waterfall listener gets `next` last, and returns next() to go on:',
    ...of('event').map(({ name, text }) => `- ${name} ${firstSentence(text)}`.trimEnd()),
    `\nA confined extension has the services ${CONFINED_SERVICES.join(', ')}, and the events ${EVENTS.join(', ')}. Of policy it has only commandsIn. The rest need host: true.`,
    `\nLog events, which session/event announces: ${logged.join(', ')}`,
    '\nextension_contract gives the types of any of these, and of BaseContext (ctx), PluginDefinition and Builders (Schema).',
  ].join('\n')
}

function firstSentence(text: string): string {
  const comment = /^\/\*\*([^]*?)\*\//.exec(text)?.[1]?.replaceAll(/\s*\n\s*\*?\s*/g, ' ') ?? ''
  return comment.trim().replace(/(?<=\.) [A-Z`].*/, '')
}

/** The declarations, then the types that they refer to, nearest first. */
function render(contracts: Contracts, found: readonly Declaration[], scope: Scope): string {
  const parts = found.map(({ kind, name, file, text }) => {
    const state = kind === 'service' ? (isRunning(scope, name) ? ', running' : ', not running here') : ''
    return `// ${kind}${state} (${file})\n${text}`
  })
  const omitted = new Set<string>()
  const reached = new Set(found.flatMap((one) => references(contracts, one)))
  const direct = new Set(reached)
  let size = parts.join('').length
  for (const type of reached) {
    if (found.includes(type)) continue
    // The kernel's types lead to all of the kernel, which is seldom what was asked for.
    const aside = type.file.startsWith('kernel/') && !direct.has(type) && type.text.length > 200
    if (aside || size + type.text.length > BUDGET) {
      omitted.add(type.name)
      continue
    }
    size += type.text.length
    parts.push(type.text)
    for (const next of references(contracts, type)) reached.add(next)
  }
  if (omitted.size) parts.push(`// Not shown; ask for them by name: ${[...omitted].join(', ')}`)
  return parts.join('\n\n')
}
