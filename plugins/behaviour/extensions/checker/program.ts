// Gives TypeScript a file system that holds only the shipped declarations and the source, so no import or reference
// in the source can reach a real file.
import { ts } from '@ts-morph/common'

const SOURCE = '/extension.ts'
const ADDED = '/added.d.ts'
const DSH = '/node_modules/dsh/'

const OPTIONS: ts.CompilerOptions = {
  target: ts.ScriptTarget.ESNext,
  module: ts.ModuleKind.Preserve,
  moduleResolution: ts.ModuleResolutionKind.Bundler,
  lib:
    Number.parseInt(process.versions.node) < 22
      ? ['lib.es2023.d.ts', 'lib.es2024.string.d.ts', 'lib.es2024.arraybuffer.d.ts']
      : ['lib.esnext.d.ts'],
  types: ['node'],
  strict: false,
  // Its errors are dropped. Without it, `const list = []` could hold nothing.
  noImplicitAny: true,
  allowImportingTsExtensions: true,
  allowUnreachableCode: true,
  skipLibCheck: true,
  noEmit: true,
}

export interface Compiled {
  readonly file: ts.SourceFile
  readonly checker: ts.TypeChecker
  /** Those that dsh's files export, by name. */
  readonly types: ReadonlyMap<string, ts.InterfaceDeclaration | ts.TypeAliasDeclaration>
  diagnostics(): readonly ts.Diagnostic[]
}

const parse = (path: string, text: string): ts.SourceFile =>
  ts.createSourceFile(path, text, ts.ScriptTarget.ESNext, path === SOURCE)

export const isDsh = (node: ts.Node): boolean => node.getSourceFile().fileName.startsWith(DSH)

export function descendants(root: ts.Node): ts.Node[] {
  const nodes: ts.Node[] = []
  const visit = (node: ts.Node): void => void (nodes.push(node), node.forEachChild(visit))
  visit(root)
  return nodes
}

export const lineOf = (file: ts.SourceFile, position: number): number =>
  file.getLineAndCharacterOfPosition(position).line + 1

export const membersOf = (type: ts.Type): readonly ts.Type[] => (type.isUnion() ? type.types : [type])

/** One of dsh's types, with what the source has added to it. */
export function dshType({ checker, types }: Compiled, name: string): ts.Type | undefined {
  const declaration = types.get(name)
  let symbol = declaration && checker.getSymbolAtLocation(declaration.name)
  // Each `declare module 'dsh'` may leave a copy of an interface, and only the last copy has every member.
  while (symbol && checker.getExportSymbolOfSymbol(symbol) !== symbol) symbol = checker.getExportSymbolOfSymbol(symbol)
  return symbol && checker.getDeclaredTypeOfSymbol(symbol)
}

export class Library {
  private readonly parsed = new Map<string, ts.SourceFile>()

  /** `texts` are the declarations, by path. */
  constructor(private readonly texts: Readonly<Record<string, string>>) {}

  /** `added` is more declarations. */
  compile(source: string, added: string, strictNullChecks: boolean): Compiled {
    const own = new Map([
      [SOURCE, withTypedContext(source)],
      [ADDED, `import './unpublished'\n${added}`],
    ])
    const read = (path: string): string | undefined => own.get(path) ?? this.texts[path]
    const program = ts.createProgram(
      [...own.keys()],
      { ...OPTIONS, strictNullChecks },
      {
        getSourceFile: (path) => {
          const text = read(path)
          if (text === undefined) return
          if (own.has(path)) return parse(path, text)
          if (!this.parsed.has(path)) this.parsed.set(path, parse(path, text))
          return this.parsed.get(path)
        },
        readFile: read,
        fileExists: (path) => read(path) !== undefined,
        writeFile() {},
        getDefaultLibFileName: () => '/lib/lib.d.ts',
        getCurrentDirectory: () => '/',
        getCanonicalFileName: (path) => path,
        useCaseSensitiveFileNames: () => true,
        getNewLine: () => '\n',
      },
    )
    const file = program.getSourceFile(SOURCE)!
    const statements = program.getSourceFiles().flatMap((one) => (isDsh(one) ? one.statements : []))
    const named = statements.filter((one) => ts.isInterfaceDeclaration(one) || ts.isTypeAliasDeclaration(one))
    const types = new Map(named.filter((one) => one.modifiers).map((one) => [one.name.text, one]))
    return { file, types, checker: program.getTypeChecker(), diagnostics: () => program.getSemanticDiagnostics(file) }
  }
}

function startsPlugin(node: ts.SignatureDeclaration): boolean {
  if (ts.isExportAssignment(node.parent) || node.getText().startsWith('export default')) return true
  if (ts.getNameOfDeclaration(node)?.getText() !== 'apply') return false
  if (/^(ctx|context)$/.test(node.parameters[0]!.name.getText())) return true
  // A projection has an `apply` too.
  const { parent } = ts.isPropertyAssignment(node.parent) ? node.parent.parent : node.parent
  if (!parent) return false
  return (
    ts.isExportAssignment(parent) || (ts.isCallExpression(parent) && parent.expression.getText() === 'definePlugin')
  )
}

/** An `apply` whose `ctx` is untyped, or `any`, would have nothing checked. Lines keep their numbers. */
function withTypedContext(source: string): string {
  let text = source
  for (const node of descendants(parse(SOURCE, source)).toReversed()) {
    if (!ts.isParameter(node) || !ts.isIdentifier(node.name) || node.initializer || node.questionToken) continue
    if (node.type && node.type.kind !== ts.SyntaxKind.AnyKeyword) continue
    const { parent } = node
    if (parent.parameters[0] !== node || !startsPlugin(parent)) continue
    const bare = ts.isArrowFunction(parent) && !parent.getChildren().some((one) => one.getText() === '(')
    const typed = `${node.name.text}: import('dsh').Context${node.getText().replaceAll(/./g, '')}`
    text = text.slice(0, node.getStart()) + (bare ? `(${typed})` : typed) + text.slice(node.end)
  }
  return text
}
