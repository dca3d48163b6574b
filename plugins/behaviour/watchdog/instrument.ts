// Gives every loop and function of a plugin a point at which it can be made to throw. Terminating the script would also
// stop a loop, but it takes with it dsh's own frames below the loop, and every promise job that is queued.
import { decode, encode } from '@jridgewell/sourcemap-codec'
import { parse, type AnyNode } from 'acorn'

/** V8 compiles a call of an undefined global to nothing. A function that is sent elsewhere as text works there too. */
const IN_LOOP = 'globalThis.__dshLoop?.()'
const IN_FUNCTION = 'globalThis.__dshCall?.()'

type Insertion = { line: number; column: number; text: string }

function insertionsIn(program: AnyNode): Insertion[] {
  const all: Insertion[] = []
  function visit(node: AnyNode): void {
    const isLoop = /^(While|DoWhile|For|ForIn|ForOf)Statement$/.test(node.type)
    const body = isLoop || node.type.includes('Function') ? (node as { body: AnyNode }).body : undefined
    const check = isLoop ? IN_LOOP : IN_FUNCTION
    if (body?.type === 'BlockStatement') {
      const directive = body.body.findLast((one) => 'directive' in one)
      const { line, column } = directive?.loc!.end ?? body.loc!.start
      all.push({ line, column: directive ? column : column + 1, text: `${directive ? ';' : ''}${check};` })
    } else if (body) all.push({ ...body.loc!.start, text: isLoop ? `{${check};` : `(${check},` })
    for (const child of Object.values(node).flat()) if (typeof child?.type === 'string') visit(child)
    if (body && body.type !== 'BlockStatement') all.push({ ...body.loc!.end, text: isLoop ? '}' : ')' })
  }
  visit(program)
  return all
}

export function instrument<T extends { code: string; map: string }>(compiled: T): T {
  let insertions: Insertion[]
  try {
    insertions = insertionsIn(
      parse(compiled.code, { ecmaVersion: 'latest', locations: true, allowReturnOutsideFunction: true }),
    )
  } catch {
    // Node may know newer syntax than the parser does. A loop in such a plugin is still named, and ends dsh.
    return compiled
  }
  // Each line keeps its end, so the lines are those that the parser counted.
  const lines = compiled.code.split(/(?<=[\n\u2028\u2029])/)
  const map = JSON.parse(compiled.map) as { mappings: string }
  const mappings = decode(map.mappings)
  for (const { line, column, text } of insertions.toSorted((a, b) => a.column - b.column).toReversed()) {
    lines[line - 1] = lines[line - 1]!.slice(0, column) + text + lines[line - 1]!.slice(column)
    for (const segment of mappings[line - 1] ?? []) if (segment[0] >= column) segment[0] += text.length
  }
  return { ...compiled, code: lines.join(''), map: JSON.stringify({ ...map, mappings: encode(mappings) }) }
}
