// Finds what is wrong with an extension's types. It only reads the source, and runs none of it.
import { ts } from '@ts-morph/common'
import type { Job, Problem } from './job.ts'
import { isDoubtful, isErased, isHarmless, nodeOf } from './lenience.ts'
import { checkNext, listenersIn } from './listeners.ts'
import { describe, linesOf, signatureOf } from './messages.ts'
import { checkInjects, checkNames, mentionsIn } from './names.ts'
import { lineOf, type Compiled, type Library } from './program.ts'
import { checkReturns, wrongReturn } from './returns.ts'

/** More would be the same fault again, or would follow from the first. */
const MAX_DIAGNOSTICS = 200
/** A tool or a command is registered without one. */
const NO_DESCRIPTION = /^Property 'description' is missing/

export function findProblems(library: Library, { source, foreign }: Job): Problem[] {
  const first = library.compile(source, '', true)
  const mentions = mentionsIn(first)
  const { added, problems } = checkNames(first, mentions, foreign)
  const compiled = added ? library.compile(source, added, true) : first
  const { file } = compiled
  const diagnostics = compiled.diagnostics().slice(0, MAX_DIAGNOSTICS)
  problems.push(...checkExport(compiled), ...checkInjects(compiled, mentions), ...checkReturns(compiled))

  const listeners = listenersIn(compiled)
  const unfinished = new Set<ts.Node>()
  for (const listener of listeners) {
    for (const problem of checkNext(compiled, listener)) {
      problems.push({ ...problem, declarations: signatureOf(compiled, listener.declaration) })
      unfinished.add(listener.node)
    }
  }

  // What is wrong only because a value may be null or undefined often works, so it is a warning.
  let loose: readonly ts.Diagnostic[] | undefined
  const isCertain = ({ start, length }: ts.Diagnostic): boolean =>
    (loose ??= library.compile(source, added, false).diagnostics()).some(
      (one) => one.start === start && one.length === length,
    )

  for (const diagnostic of diagnostics) {
    const { start = 0 } = diagnostic
    const node = nodeOf(file, diagnostic)
    const cause = linesOf(diagnostic).at(-1)!
    if (isHarmless(compiled, diagnostic, node, cause)) continue
    const listener = listeners.findLast((one) => one.node.getStart() <= start && start < one.node.end)
    if (listener?.node.getStart() === start && unfinished.has(listener.node)) continue
    const { declarations = [], ...described } = describe(compiled, diagnostic, node)
    problems.push({
      ...described,
      line: lineOf(file, wrongReturn(compiled, node)?.getStart() ?? start),
      warning:
        isErased(node) ||
        isDoubtful(compiled, diagnostic, node) ||
        NO_DESCRIPTION.test(cause) ||
        !(cause.startsWith("Type 'Promise<") || isCertain(diagnostic)),
      declarations: [...(listener ? signatureOf(compiled, listener.declaration) : []), ...declarations],
    })
  }
  return problems.toSorted((a, b) => a.line - b.line)
}

function checkExport({ file, checker }: Compiled): Problem[] {
  const given = file.statements.find(ts.isExportAssignment)
  const type = given && checker.getTypeAtLocation(given.expression)
  // A function or a class is a plugin too, and has an `apply` as every function does.
  if (!type || type.flags & ts.TypeFlags.Any || type.getProperty('apply')) return []
  const text = 'The default export is no plugin. Write `export default definePlugin({ name, apply(ctx) {} })`.'
  return [{ line: lineOf(file, given.getStart()), text }]
}
