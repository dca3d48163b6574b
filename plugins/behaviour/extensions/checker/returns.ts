// What callbacks return.
import { ts } from '@ts-morph/common'
import type { Problem } from './job.ts'
import { descendants, isDsh, lineOf, membersOf, type Compiled } from './program.ts'

function isReturned(node: ts.Node): boolean {
  const { parent } = node
  if (ts.isParenthesizedExpression(parent) || ts.isConditionalExpression(parent)) return isReturned(parent)
  return ts.isReturnStatement(parent) || ts.isArrowFunction(parent)
}

/** TypeScript blames a whole function for what it returns. This finds the `return` that does not fit. */
export function wrongReturn({ checker }: Compiled, node: ts.Node): ts.Node | undefined {
  const { parent } = node
  const named = ts.isPropertyAssignment(parent) ? parent.initializer : ts.isMethodDeclaration(parent) ? parent : node
  const blamed = [node, named].find(ts.isFunctionLike)
  if (!blamed) return
  return descendants(blamed).find((one) => {
    if (!ts.isReturnStatement(one) || !one.expression || ts.findAncestor(one, ts.isFunctionLike) !== blamed)
      return false
    const expected = checker.getContextualType(one.expression)
    return expected && !checker.isTypeAssignableTo(checker.getTypeAtLocation(one.expression), expected)
  })
}

/** TypeScript lets a callback return an object with fields that its type lacks, so a misnamed one would pass. */
export function checkReturns({ file, checker }: Compiled): Problem[] {
  return descendants(file).flatMap((node) => {
    if (!ts.isObjectLiteralExpression(node) || !isReturned(node)) return []
    const expected = checker.getContextualType(node)
    const shapes = (expected ? membersOf(expected) : []).filter((one) =>
      one.getProperties().some(({ declarations }) => declarations?.some(isDsh)),
    )
    const known = [...new Set(shapes.flatMap((one) => one.getProperties().map(({ name }) => name)))]
    // A card is checked when it is shown, and left out if it has such a field. Elsewhere the field is ignored.
    const warning = !known.includes('markdown')
    const word = node.properties
      .flatMap(({ name }) => (name && ts.isIdentifier(name) ? name.text : []))
      .find((name) => !known.includes(name))
    if (!known.length || !word) return []
    const text = `${warning ? 'This result' : 'A card'} has no field ${JSON.stringify(word)}`
    const spelling = { word, known, otherwise: `; it has ${known.join(', ')}.` }
    return { line: lineOf(file, node.getStart()), text, warning, spelling }
  })
}
