// The reference of services and events, from the contracts. It reads them as Prettier lays them out.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { contracts, root } from './build-support.mjs'
import { code, page, table } from './reference-markdown.mjs'

const INTRODUCTION = `# Services and events

Generated from the contracts by \`npm run docs\`. [Writing plugins](../extend/plugins.md) shows how to use them. The rest of the reference: [commands](commands.md), [settings](config.md), [tools](tools.md) and [JSON-RPC](rpc.md).

- A **service** is \`ctx.NAME\` once the plugin has \`inject: ['NAME']\`, or \`ctx.get('NAME')\` if it may be absent.
- An **event** is heard with \`ctx.on\`. Its mode says how listeners run: \`emit\` notifies, \`parallel\` awaits them all, \`serial\` stops at the first that returns something, and \`waterfall\` is middleware round \`next()\`.
- A **log event** is stored in the session. Hear them with \`session/event\`, or fold them with \`session.project\`.

The contracts' types are exported by \`dsh\`, and each heading links to their source.`

const read = (file) => readFileSync(join(root, file), 'utf8')
const oneLine = (text) => text.replaceAll(/\s+/g, ' ').replaceAll('( ', '(').replaceAll(/,? \)/g, ')').trim()

/** The members of each interface of this name: `{ name, signature, comment }`. */
function membersOf(text, name) {
  const blocks = text.matchAll(
    new RegExp(String.raw`^( *)(?:export )?interface ${name}\b[^{\n]*\{\n([^]*?)^\1\}`, 'gm'),
  )
  return [...blocks].flatMap(([, margin, body]) => {
    const member = new RegExp(
      String.raw`^(?:${margin}  /\*\*([^]*?)\*/\n)?${margin}  ([\w'].*(?:\n${margin}  [ )}>\]].*)*)`,
      'gm',
    )
    return [...body.matchAll(member)].map(([, comment = '', source]) => ({
      name: /^(?:readonly )?'?([^'(<:?]+)/.exec(source)[1],
      signature: oneLine(
        source.replaceAll(/\/\*\*[^]*?\*\//g, '').replaceAll(/(?<![,{(|]|^\s*)\n(?!\s*[)}|>\]\n])/g, ';'),
      ),
      comment: oneLine(comment.replaceAll(/^\s*\*/gm, '')),
    }))
  })
}

const bullets = (members) =>
  members.map(({ signature, comment }) => `- ${code(signature)}${comment && `  \n  ${comment}`}`).join('\n')

function events(text) {
  const rows = membersOf(text, 'Events').map(({ name, signature, comment }) => {
    const [, mode = '', meaning = comment] = /^(emit|parallel|serial|waterfall): (.*)/.exec(comment) ?? []
    return [
      code(name),
      mode,
      code(signature.replace(/^'[^']+'/, '')),
      meaning.replace(/^./, (letter) => letter.toUpperCase()),
    ]
  })
  return table(['Event', 'Mode', 'Listener', 'Meaning'], rows)
}

function logEvents(text) {
  const rows = membersOf(text, 'LogEvents').map(({ name, signature, comment }) => [
    code(name),
    code(signature.replace(/^[^:]+: /, '')),
    comment,
  ])
  return table(['Log event', 'Data', 'Meaning'], rows)
}

const described = (text, title, type) => [`### ${title}`, bullets(membersOf(text, type))]

/** What a plugin is handed, and so needs at hand too. */
const HANDED = [
  'Agent',
  'Tool',
  'ToolCall',
  'Command',
  'PromptPart',
  'Adapter',
  'SessionView',
  'Session',
  'SettingsFile',
]

function domain(file) {
  const text = read(file)
  const services = membersOf(text, 'Services').flatMap(({ name, signature }) => {
    const type = signature.replace(/^[^:]+: /, '')
    return described(text, `Service ${code(name)} (${code(type)})`, /^\w*/.exec(type)[0])
  })
  const handed = HANDED.filter((type) => membersOf(text, type).length).flatMap((type) =>
    described(text, code(type), type),
  )
  const summary = (/^(\/\/.*\n)+/.exec(text)?.[0] ?? '')
    .replaceAll(/^\/\/ ?/gm, '')
    .replace(/^.* -> .*/, '`$&`\n')
    .trim()
  return [`## [${file.split('/')[2]}](../../${file})`, summary, events(text), logEvents(text), ...services, ...handed]
}

/** Splits at each `mark` that is outside all brackets. */
function split(text, mark) {
  const parts = ['']
  let depth = 0
  for (const letter of text.replaceAll('=>', '=')) {
    depth += Number('([{<'.includes(letter)) - Number(')]}>'.includes(letter))
    if (letter === mark && !depth) parts.push('')
    else parts[parts.length - 1] += letter
  }
  return parts.map((part) => part.trim()).filter(Boolean)
}

/** Every name that dsh declares, by which a plugin's are checked. See `Names` in the watchdog. */
export function names() {
  const sources = (dir) =>
    readdirSync(join(root, dir), { withFileTypes: true }).flatMap((entry) => {
      const path = `${dir}/${entry.name}`
      if (entry.isDirectory()) return entry.name === 'node_modules' ? [] : sources(path)
      return path.endsWith('.ts') ? read(path) : []
    })
  const texts = [read('kernel/runtime/context.ts'), ...sources('plugins')]
  const all = (type) => texts.flatMap((text) => membersOf(text, type))
  const entries = all('Events').map(({ name, signature, comment }) => {
    const [call, result] = split(signature, ':')
    const parameters = split(call.slice(call.indexOf('(') + 1, -1), ',').map((one) => /^\w+/.exec(one)[0])
    const returns = split(result.replace(/^(?:Awaitable|Promise)<(.*)>$/, '$1'), '|')
    const mode = /^(emit|parallel|serial|waterfall):/.exec(comment)?.[1]
    if (!mode) throw new Error(`The comment of the event ${name} must start with its mode, such as "emit:"`)
    return [name, { mode, parameters, returns, async: /^(Awaitable|Promise)</.test(result) }]
  })
  const namesOf = (type) => all(type).map(({ name }) => name)
  const services = all('Services').map(({ name, signature }) => {
    const type = /: (\w*)/.exec(signature)[1]
    return [name, type ? [...new Set(namesOf(type))] : []]
  })
  return {
    events: Object.fromEntries(entries),
    logEvents: namesOf('LogEvents'),
    services: Object.fromEntries(services),
  }
}

export function reference() {
  const kernel = read('kernel/runtime/context.ts')
  const types = { ctx: 'BaseContext', 'ctx.row': 'RowHandle', 'ctx.scope': 'Scope', 'ctx.kernel': 'Kernel' }
  const parts = [
    INTRODUCTION,
    '## kernel',
    events(kernel),
    ...Object.entries(types).flatMap(([title, type]) => described(kernel, code(title), type)),
    ...described(kernel, `Dispatching, on ${code('ctx')} or a scope`, 'Dispatcher'),
    ...contracts().flatMap(domain),
  ]
  return page(parts)
}
