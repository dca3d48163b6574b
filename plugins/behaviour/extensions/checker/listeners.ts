// A waterfall's listener must pass the event on, which its type alone does not ensure.
import { ts } from '@ts-morph/common'
import type { Problem } from './job.ts'
import { methodOf, namesIn } from './names.ts'
import { descendants, dshType, isDsh, lineOf, membersOf, type Compiled } from './program.ts'

/** For these, returning nothing without `next()` is how a listener settles the matter. */
const SETTLED_BY_SILENCE = ['kernel/log', 'agent/request-error']

export interface Listener {
  readonly event: string
  /** The argument of `ctx.on`. */
  readonly node: ts.Expression
  readonly declaration: ts.MethodSignature
}

/** Those of dsh's own events. */
export function listenersIn(compiled: Compiled): Listener[] {
  return descendants(compiled.file).flatMap((call) => {
    if (!ts.isCallExpression(call) || methodOf(compiled, call) !== 'BaseContext.on') return []
    const [event = ''] = namesIn(compiled, call.arguments[0])
    const node = call.arguments[1]
    const declaration = dshType(compiled, 'Events')!.getProperty(event)?.declarations?.[0]
    return node && declaration && isDsh(declaration) && ts.isMethodSignature(declaration)
      ? { event, node, declaration }
      : []
  })
}

export function checkNext({ file, checker }: Compiled, { event, node, declaration }: Listener): Problem[] {
  const place = declaration.parameters.findIndex(({ name }) => name.getText() === 'next')
  const [signature] = checker.getTypeAtLocation(node).getCallSignatures()
  if (place < 0 || !signature || SETTLED_BY_SILENCE.includes(event)) return []
  const mayBeNothing = (of: ts.Signature): boolean =>
    membersOf(checker.getAwaitedType(of.getReturnType()) ?? of.getReturnType()).some(
      ({ flags }) => flags & ts.TypeFlags.VoidLike,
    )
  if (!mayBeNothing(signature)) return []

  const line = lineOf(file, node.getStart())
  if (!mayBeNothing(checker.getSignatureFromDeclaration(declaration)!))
    return [{ line, text: `This "${event}" listener can return nothing. On every path, return next() or a result.` }]

  const listener = signature.getDeclaration()
  if (listener.getSourceFile() !== file || listener.parameters.some((one) => one.dotDotDotToken)) return []
  const next = listener.parameters[place]?.name
  const inside = descendants(listener)
  const use = inside.find((one) => one !== next && ts.isIdentifier(one) && one.text === next?.getText())
  const effect = "so the listeners after it, dsh's own included, would not run. Return next()."
  if (!use) return [{ line, text: `This "${event}" listener never calls next(), ${effect}` }]
  return inside
    .filter((one) => ts.isReturnStatement(one) && !one.expression && one.pos < use.pos)
    .filter((one) => ts.findAncestor(one, ts.isFunctionLike) === listener)
    .map((one) => ({
      line: lineOf(file, one.getStart()),
      text: `This returns before next(), ${effect}`,
      warning: true,
    }))
}
