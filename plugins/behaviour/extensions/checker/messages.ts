// Turns a diagnostic into a sentence that says what to change, with the declarations that show how.
import { ts } from '@ts-morph/common'
import type { Problem } from './job.ts'
import { isMissingProperty, ownerOf } from './lenience.ts'
import { dshType, isDsh, type Compiled } from './program.ts'

const MAX_TYPE = 90
const MAX_ALIAS = 200
/** Their declarations would explain nothing. */
const PLAIN = ['Awaitable', 'Context', 'Json', 'JsonObject', 'Schema', 'SchemaOf', 'Plugin', 'Services', 'Events']

/** What models write out of habit from other libraries, by the property that does not exist. */
const HABITS = new Map([
  ['Schema.optional', 'A field is optional until it has .required().'],
  ['Schema.describe', 'Write .description(text).'],
  ['Builders.enum', "Write Schema.union(['a', 'b'])."],
  ['Builders.literal', 'Write Schema.const(value).'],
  ['Builders.record', 'Write Schema.dict(value).'],
  ['ToolCall.name', "The tool's name is call.tool.name."],
  ['ToolCall.cwd', 'The workspace is call.agent.cwd.'],
])

/** Its message, from the outermost line to the cause. Of several overloads' failures, it takes the last. */
export function linesOf({ messageText }: ts.Diagnostic): string[] {
  if (typeof messageText === 'string') return [messageText]
  const lines: string[] = []
  for (let link: ts.DiagnosticMessageChain | undefined = messageText; link; link = link.next?.at(-1)) {
    lines.push(link.messageText)
  }
  return lines
}

const squeeze = (text: string): string => text.replaceAll(/\s+/g, ' ').replaceAll('; }', ' }').replace(/;$/, '')
const shorten = (text: string): string =>
  text.replaceAll(/'([^']*)'/g, (all, type: string) => (type.length > MAX_TYPE ? `'${type.slice(0, MAX_TYPE)}…'` : all))

export function describe(compiled: Compiled, diagnostic: ts.Diagnostic, node: ts.Node): Omit<Problem, 'line'> {
  const lines = linesOf(diagnostic)
  const cause = lines.at(-1)!.replace(/Do you need to change your target library.*/, 'This Node does not have it.')
  if (/(to|in) type '(SchemaOf<|\{ \[keyword)/.test(cause)) {
    return { text: 'This must be a schema, as in Schema.object({ path: Schema.string().required() }).' }
  }
  if (diagnostic.code === 2367 && cause.includes("'Tool<")) return { text: "The tool's name is call.tool.name." }
  const owner = isMissingProperty(diagnostic) ? ownerOf(compiled, node) : undefined
  const members = owner?.getProperties().filter(({ name }) => !name.startsWith('__@')) ?? []
  if (owner && members.some(({ declarations = [] }) => declarations.some(isDsh))) {
    const word = node.getText()
    const type = compiled.checker.typeToString(owner).replace(/<.*/, '')
    const text = `${shorten(`'${type.replace(/^Builders$/, 'Schema')}'`)} has no ${JSON.stringify(word)}`
    const habit = HABITS.get(`${type}.${word}`)
    if (habit) return { text: `${text}. ${habit}` }
    const known = members.map(({ name }) => name)
    const otherwise = type === 'Context' ? '; extension_services lists the services.' : `; it has ${known.join(', ')}.`
    return { text, spelling: { word, known, otherwise } }
  }

  const path = lines.flatMap((line) => /^Types of property '(.*)' are incompatible/.exec(line)?.[1] ?? [])
  const awaited = /type 'Promise</.test(cause) && isMissingProperty(diagnostic) ? ' Await it first.' : ''
  const text = `${path.length ? `In ${path.join('.')}: ` : ''}${shorten(cause)}${awaited}`
  // The expected type is the last that a line names.
  const expected = lines.map((line) => /.*type '(.*?)'/.exec(line)?.[1] ?? '').join(' ')
  const declarations = declarationsIn(compiled, expected.replaceAll(/\([^()]*\) =>/g, ''))
  return { text, declarations: [...methodCalled(compiled, diagnostic, node), ...declarations] }
}

/** The method of dsh's that was given the wrong arguments. A listener's are shown by its event. */
function methodCalled({ checker }: Compiled, { code }: ts.Diagnostic, node: ts.Node): string[] {
  const call = [2345, 2554, 2769].includes(code) ? ts.findAncestor(node.parent, ts.isCallExpression) : undefined
  const declarations = (call && checker.getSymbolAtLocation(call.expression)?.declarations) ?? []
  return declarations
    .filter((one) => isDsh(one) && ts.isMethodSignature(one) && one.name.getText() !== 'on')
    .map((one) => squeeze(one.getText()))
}

/** An event's signature, and the types that its listener returns. */
export const signatureOf = (compiled: Compiled, event: ts.MethodSignature): string[] => [
  squeeze(event.getText()),
  ...declarationsIn(compiled, event.type?.getText() ?? ''),
]

/** A line for each of dsh's types that `text` names. */
function declarationsIn(compiled: Compiled, text: string, depth = 0): string[] {
  return [...new Set(text.match(/\b[A-Z]\w+/g))].flatMap((name) => {
    const type = PLAIN.includes(name) ? undefined : dshType(compiled, name)
    const declaration = (type?.aliasSymbol ?? type?.symbol)?.declarations?.[0]
    if (!type || !declaration) return []
    const alias = ts.isTypeAliasDeclaration(declaration) && squeeze(declaration.type.getText())
    if (alias && alias.length <= MAX_ALIAS)
      return [`${name} = ${alias}`, ...(depth || !type.isUnion() ? [] : declarationsIn(compiled, alias, 1))]
    const members = type.getProperties().map((one) => one.name + (one.flags & ts.SymbolFlags.Optional ? '?' : ''))
    return `${name} has ${members.join(', ')}`
  })
}
