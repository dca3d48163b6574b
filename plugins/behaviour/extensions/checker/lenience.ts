// TypeScript's complaints about code that runs as it is meant to. Plain JavaScript draws most of them.
import { isBuiltin } from 'node:module'
import { ts } from '@ts-morph/common'
import { descendants, dshType, isDsh, membersOf, type Compiled } from './program.ts'

const IGNORED = new Set([
  // A module that has no declarations here: a file that only types come from, or one of a newer Node.
  2307, 2664, 2591, 2882,
  // Likewise for a triple-slash reference.
  2688, 2726, 2727, 6053,
  // A value of unknown type, such as parsed JSON.
  2571, 2698, 18046,
  // A promise's resolve() with no value, a cast, and a needless @ts-expect-error.
  2794, 2810, 2352, 2578,
  // A `this` that is implicitly any.
  2683,
])
const isImplicitAny = (code: number): boolean => code >= 7000 && code < 8000

/** The cause is a type that was inferred too wide or too narrow, or not at all. */
const POOR_INFERENCE = [
  /^(Argument of type|Type) '(unknown|\{\})(\[\])?' (is not assignable|must have)/,
  /^(Argument of type|Type) 'string' is not assignable to (parameter of )?type '("|keyof )/,
  /(to (parameter of )?type|on type) '(never(\[\])?|null|undefined)'/,
  /^Type 'boolean' is not assignable to type '(true|false)'/,
  // An untyped parameter that is destructured.
  /(required in|properties from|exist on) type '\{ (\w+|\[x: string\]): any;/,
  /does not exist on type '(unknown|object|Error)('| & Record<)/,
]

export const isMissingProperty = ({ code }: ts.Diagnostic): boolean => [2339, 2550, 2551].includes(code)

/** The innermost node at which it points. */
export const nodeOf = (file: ts.SourceFile, { start = 0, length = 0 }: ts.DiagnosticRelatedInformation): ts.Node =>
  descendants(file).findLast((node) => node.getStart() <= start && node.end >= start + length) ?? file

/** The type in which the property at `node` was looked for. */
export function ownerOf({ checker }: Compiled, { parent }: ts.Node): ts.Type | undefined {
  if (ts.isPropertyAccessExpression(parent)) return checker.getTypeAtLocation(parent.expression).getNonNullableType()
  return ts.isBindingElement(parent) ? checker.getTypeAtLocation(parent.parent) : undefined
}

/** `cause` is the last line of its message. */
export function isHarmless(compiled: Compiled, diagnostic: ts.Diagnostic, node: ts.Node, cause: string): boolean {
  const { code } = diagnostic
  if (IGNORED.has(code) || isImplicitAny(code) || POOR_INFERENCE.some((one) => one.test(cause))) return true
  const wanted = /^(?:Argument of type|Type) 'string' is not assignable to .*?type '(\w+)/.exec(cause)?.[1]
  const choices = wanted ? dshType(compiled, wanted) : undefined
  if (choices && membersOf(choices).every((one) => one.isStringLiteral())) return true
  const name = node.getText()
  // An untyped parameter may be left out.
  const parameter = code === 2554 ? diagnostic.relatedInformation?.[0] : undefined
  if (parameter?.file === compiled.file) return !ts.findAncestor(nodeOf(compiled.file, parameter), ts.isParameter)?.type
  // Arithmetic on dates.
  if (code === 2362 || code === 2363) return compiled.checker.getTypeAtLocation(node).symbol?.name === 'Date'
  // The declarations are those of the oldest Node that dsh runs on, and this one may have more.
  if (code === 2304 || code === 2552) return name in globalThis
  const from = /(?:^Module |^|typeof import\()'?"((?:node:)?[\w/]+)"/.exec(
    cause.replace(/^Property .*? on type '/, ''),
  )?.[1]
  if (from && isBuiltin(from)) return name in process.getBuiltinModule(from)!
  if (!isMissingProperty(diagnostic)) return false
  const options = ts.isBindingElement(node.parent) && node.parent.parent.parent
  if (options && ts.isParameter(options) && options.initializer && !options.type) return true
  // An object that began empty. As a parameter's type, it means that a tool's schema has no such field.
  if (cause.endsWith("on type '{}'.")) return !isParameter(compiled, node.parent)
  // A union that was not narrowed first, or a property that the source adds itself.
  const owner = ownerOf(compiled, node)
  if (owner && membersOf(owner).some((one) => compiled.checker.getApparentType(one).getProperty(name))) return true
  const isOwn = !owner?.getProperties().some((one) => one.declarations?.some(isDsh))
  return isOwn && descendants(compiled.file).some((one) => assigns(one, name))
}

function isParameter({ checker }: Compiled, use: ts.Node): boolean {
  const owner = ts.isPropertyAccessExpression(use)
    ? checker.getSymbolAtLocation(use.expression)?.valueDeclaration
    : use.parent.parent
  return Boolean(owner && ts.isParameter(owner) && !owner.initializer)
}

const assigns = (node: ts.Node, property: string): boolean =>
  ts.isBinaryExpression(node) &&
  /^(\?\?|\|\|)?=$/.test(node.operatorToken.getText()) &&
  ts.isPropertyAccessExpression(node.left) &&
  node.left.name.text === property

/** The fault lies in the type that was inferred for a value of the source's own, which plain JavaScript may outgrow. */
export function isDoubtful(compiled: Compiled, { code }: ts.Diagnostic, node: ts.Node): boolean {
  const { checker } = compiled
  // A near miss has another code.
  if (code === 2339) {
    const owner = ownerOf(compiled, node)
    const isLiteral = ({ symbol }: ts.Type): boolean =>
      Boolean(symbol?.declarations?.some((one) => ts.isObjectLiteralExpression(one) && one.properties.length > 0))
    return Boolean(owner && membersOf(owner).every(isLiteral))
  }
  // A list of pairs is taken for lists of either part.
  const declared = code === 2345 ? checker.getSymbolAtLocation(node)?.valueDeclaration : undefined
  return Boolean(declared && ts.isArrayBindingPattern(declared.parent) && checker.getTypeAtLocation(node).isUnion())
}

/** Types are erased, so a fault in one cannot fail at run time. */
export const isErased = (node: ts.Node): boolean =>
  Boolean(
    ts.findAncestor(
      node,
      (one) =>
        ts.isPartOfTypeNode(one) ||
        ts.isTypeOnlyImportDeclaration(one) ||
        ts.isInterfaceDeclaration(one) ||
        ts.isTypeAliasDeclaration(one),
    ),
  )
