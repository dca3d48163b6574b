// The names of services and events. A plugin may coin its own without declaring them, so the types cannot judge these.
import { ts } from '@ts-morph/common'
import type { Problem } from './job.ts'
import { descendants, dshType, isDsh, lineOf, membersOf, type Compiled } from './program.ts'

/** The interface that lists names of this kind. */
type Kind = 'Services' | 'Events' | 'LogEvents'
type Role = 'offers' | 'needs' | 'tries'

export interface Mention {
  readonly kind: Kind
  readonly role: Role
  readonly name: string
  readonly line: number
}

/** The methods that take a name, and in which argument. */
const METHODS = new Map<string, [Kind, Role, number]>([
  ['BaseContext.on', ['Events', 'needs', 0]],
  ['Dispatcher.emit', ['Events', 'offers', 0]],
  ['Dispatcher.parallel', ['Events', 'offers', 0]],
  ['Dispatcher.serial', ['Events', 'offers', 0]],
  ['Dispatcher.waterfall', ['Events', 'offers', 0]],
  ['BaseContext.provide', ['Services', 'offers', 0]],
  ['BaseContext.inject', ['Services', 'needs', 0]],
  ['BaseContext.get', ['Services', 'tries', 0]],
  ['Scope.get', ['Services', 'tries', 0]],
  ['Session.append', ['LogEvents', 'offers', 1]],
  ['Ui.present', ['LogEvents', 'needs', 0]],
])
const NOUNS = { Services: 'service', Events: 'event', LogEvents: 'log event' }

/** `Interface.method`, if this calls one of dsh's. */
export function methodOf({ checker }: Compiled, node: ts.Node): string | undefined {
  if (!ts.isCallExpression(node) || !ts.isPropertyAccessExpression(node.expression)) return
  const declaration = checker.getSymbolAtLocation(node.expression.name)?.declarations?.[0]
  if (!declaration || !isDsh(declaration) || !ts.isInterfaceDeclaration(declaration.parent)) return
  return `${declaration.parent.name.text}.${node.expression.name.text}`
}

/** The strings in a name or a list of names, or the keys of a map, through constants. */
export function namesIn(compiled: Compiled, node: ts.Node | undefined, depth = 0): string[] {
  if (!node || depth > 8) return []
  const within = (inner: ts.Node | undefined): string[] => namesIn(compiled, inner, depth + 1)
  if (ts.isStringLiteralLike(node)) return [node.text]
  if (ts.isArrayLiteralExpression(node)) return node.elements.flatMap(within)
  if (ts.isAsExpression(node) || ts.isSatisfiesExpression(node) || ts.isSpreadElement(node))
    return within(node.expression)
  if (ts.isObjectLiteralExpression(node)) {
    return node.properties.filter(ts.isPropertyAssignment).flatMap(({ name, initializer }) => {
      const key = name.getText().replaceAll(/['"]/g, '')
      return key === 'optional' ? [] : key === 'required' ? within(initializer) : [key]
    })
  }
  const type = compiled.checker.getTypeAtLocation(node)
  if (type.isStringLiteral()) return [type.value]
  const declaration = compiled.checker.getSymbolAtLocation(node)?.valueDeclaration
  return declaration && ts.isVariableDeclaration(declaration) ? within(declaration.initializer) : []
}

export function mentionsIn(compiled: Compiled): Mention[] {
  const { file, checker } = compiled
  const mention = (kind: Kind, role: Role, node: ts.Node | undefined): Mention[] =>
    namesIn(compiled, node).map((name) => ({ kind, role, name, line: lineOf(file, node!.getStart()) }))
  const isLogType = (node: ts.Node): boolean =>
    membersOf(checker.getTypeAtLocation(node)).some((one) => one.isStringLiteral() && one.value === 'step/start')

  return descendants(file).flatMap((node) => {
    if (ts.isCallExpression(node)) {
      if (node.expression.kind === ts.SyntaxKind.SuperKeyword && /\bctx\b/.test(node.arguments[0]?.getText() ?? ''))
        return mention('Services', 'offers', node.arguments[1])
      const method = METHODS.get(methodOf(compiled, node) ?? '')
      return method ? mention(method[0], method[1], node.arguments[method[2]]) : []
    }
    if (ts.isPropertyAssignment(node) || ts.isVariableDeclaration(node) || ts.isPropertyDeclaration(node))
      return /^['"]?inject['"]?$/.test(node.name.getText()) ? mention('Services', 'needs', node.initializer) : []
    if (ts.isCaseClause(node) && isLogType(node.parent.parent.expression))
      return mention('LogEvents', 'needs', node.expression)
    if (!ts.isBinaryExpression(node)) return []
    const operator = node.operatorToken.getText()
    if (operator === '=' && node.left.getText().endsWith('.inject')) return mention('Services', 'needs', node.right)
    return /^[=!]==?$/.test(operator) && isLogType(node.left) ? mention('LogEvents', 'needs', node.right) : []
  })
}

const declared = (compiled: Compiled, kind: Kind | 'BaseContext'): string[] =>
  dshType(compiled, kind)!
    .getProperties()
    .map(({ name }) => name)

/** Declares every name that is not yet, so that one unknown name causes no other errors; and reports the unknown. */
export function checkNames(
  compiled: Compiled,
  mentions: readonly Mention[],
  foreign: readonly string[],
): { added: string; problems: Problem[] } {
  const undeclared = mentions.filter(({ kind, name }) => !declared(compiled, kind).includes(name))
  const members = undeclared.map(({ kind, name }) => {
    const type = kind === 'Events' ? '(...args: any[]) => any' : 'any'
    return `interface ${kind} { ${JSON.stringify(name)}: ${type} }`
  })
  const added = members.length ? `declare module 'dsh' { ${[...new Set(members)].join('\n')} }` : ''

  const problems = undeclared.flatMap(({ kind, role, name, line }): Problem[] => {
    const offered = mentions.filter((one) => one.kind === kind && one.role === 'offers').map((one) => one.name)
    if (offered.includes(name) || foreign.includes(name)) return []
    if (kind !== 'Services' && foreign.includes(name.split('/')[0]!) && name.includes('/')) return []
    const text = `There is no ${NOUNS[kind]} ${JSON.stringify(name)}`
    if (kind === 'Services' && declared(compiled, 'BaseContext').includes(name))
      return [{ line, text: `${text}: every plugin has ctx.${name}, so leave it out of inject.` }]
    if (kind === 'Events' && declared(compiled, 'LogEvents').includes(name))
      return [{ line, text: `${text}. That is a log event: listen to "session/event", and compare event.type.` }]
    const known = [...declared(compiled, kind), ...offered]
    const [domain] = name.split(/[/:._-]/)
    const related = known.filter((one) => one.includes('/') && one.replace(/s?\/.*/, '') === domain!.replace(/s$/, ''))
    const otherwise = related.length ? `; there are ${related.join(', ')}.` : '; extension_services lists them.'
    return [{ line, text, warning: role === 'tries', spelling: { word: name, known, otherwise } }]
  })
  return { added, problems }
}

/** `ctx.NAME` throws unless the plugin injects the service or provides it. */
export function checkInjects(compiled: Compiled, mentions: readonly Mention[]): Problem[] {
  const { file, checker } = compiled
  const available = new Set(
    mentions.filter((one) => one.kind === 'Services' && one.role !== 'tries').map((one) => one.name),
  )
  return descendants(file).flatMap((node) => {
    const [owner, name] = ts.isPropertyAccessExpression(node)
      ? [node.expression, node.name.text]
      : ts.isBindingElement(node) && ts.isObjectBindingPattern(node.parent)
        ? [node.parent, (node.propertyName ?? node.name).getText()]
        : []
    if (!owner || !name || available.has(name)) return []
    const parent = checker.getTypeAtLocation(owner).getProperty(name)?.declarations?.[0]?.parent
    if (!parent || !ts.isInterfaceDeclaration(parent) || parent.name.text !== 'Services') return []
    available.add(name)
    return { line: lineOf(file, node.getStart()), text: `ctx.${name} is used without inject. Add '${name}' to inject.` }
  })
}
