// Builds dist/checker: the program that checks an extension's types, and every declaration that it may read.
// The compiler is the last TypeScript written in JavaScript, at a tenth of the native one's size. It is taken from
// @ts-morph/common, since the `typescript` package of that version would replace our `tsc` command.
import { readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { getLibFiles, ts } from '@ts-morph/common'
import { build } from 'esbuild'
import { emit, notices, root } from './build-support.mjs'

const COMPILER = 'node_modules/@ts-morph/common/dist/typescript.js'

/** Where dsh's own types ask more of a source than running it does, or less. */
const EDITS = [
  // A call's arguments are used as the tool's schema has them, with no cast.
  [/type Json = .*/, 'type Json = any;'],
  // Not every object is a JSON Schema: fields without Schema.object round them are a common mistake.
  [/(parameters: SchemaOf<A> \| )Readonly<Record<string, unknown>>/, '$1{ type: string; [keyword: string]: any }'],
  // The checker has its own rules for `inject`, with better messages.
  [/Readonly<Pick<Services, S>>/, 'Readonly<Services>'],
  [/inject\?: readonly S\[\]/, 'inject?: object'],
  // What such a function returns is ignored.
  [/Awaitable<void>/g, 'any'],
  // The SDK is for programs, and a plugin's `dsh` does not have it.
  [/export \{ createAgent \}.*/, ''],
]

/** Comments are most of the text. Those that are references stay. */
function withoutComments(text) {
  const references = text.match(/^\/\/\/ <reference .*\n/gm) ?? []
  const code = text.replaceAll(/^[ \t]*(\/\*[^]*?\*\/|\/\/.*)/gm, '').replaceAll(/^\s+/gm, '')
  return references.join('') + code
}

const declarationsIn = (folder, name) =>
  readdirSync(join(root, folder), { recursive: true })
    .filter((file) => file.endsWith('.d.ts') && !/^ts\d/.test(file))
    .toSorted()
    .map((file) => [`/node_modules/${name}/${file}`, readFileSync(join(root, folder, file), 'utf8')])

/** A feature may declare its events outside a contract. They have no published types, but are no mistake. */
function unpublished() {
  const files = readdirSync(join(root, 'plugins'), { recursive: true }).filter(
    (file) => file.endsWith('.ts') && !/^fleet|contract\.ts$/.test(file),
  )
  const members = files.toSorted().flatMap((file) => {
    const blocks = readFileSync(join(root, 'plugins', file), 'utf8').matchAll(
      /^  interface (\w*Events) \{$[^]*?^  \}/gm,
    )
    return [...blocks].flatMap(([block, kind]) =>
      (block.match(/(?<=^    )'[^']+'/gm) ?? []).map((name) => `interface ${kind} { ${name}: any }`),
    )
  })
  return `import 'dsh'\ndeclare module 'dsh' {\n${members.join('\n')}\n}`
}

function declarations() {
  let own = declarationsIn('dist/types', 'dsh')
  for (const [from, to] of EDITS) {
    if (!own.some(([, text]) => text.match(from))) throw new Error(`dsh's types have no ${from}; update EDITS`)
    own = own.map(([path, text]) => [path, text.replace(from, to)])
  }
  const libs = getLibFiles().filter(({ fileName }) => /^lib\.(es|decorators)(?!.*\.full\.)/.test(fileName))
  const all = [
    ...libs.map(({ fileName, text }) => [`/lib/${fileName}`, text]),
    ...declarationsIn('node_modules/@types/node', '@types/node'),
    ...declarationsIn('node_modules/undici-types', 'undici-types'),
    ...own,
    ['/unpublished.d.ts', unpublished()],
  ]
  return Object.fromEntries(all.map(([path, text]) => [path, withoutComments(text)]))
}

/** The rest of that package is of no use here. */
const compilerOnly = {
  name: 'compiler-only',
  setup({ onLoad }) {
    const contents = "export const ts = require('./typescript.js')"
    onLoad({ filter: /ts-morph-common\.js$/ }, () => ({ contents }))
  },
}

export async function buildChecker(types) {
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: ['plugins/behaviour/extensions/checker/main.ts'],
    bundle: true,
    platform: 'node',
    target: 'node20.19',
    define: { 'import.meta.dirname': '__dirname' },
    external: ['source-map-support'],
    plugins: [compilerOnly],
    minify: true,
    lineLimit: 200,
    write: false,
    logLevel: 'error',
  })
  await types
  emit('dist/checker/main.cjs', outputFiles[0].contents)
  emit('dist/checker/declarations.json', JSON.stringify(declarations()))
  const [notice] = /Copyright[^]*?limitations under the License\./.exec(readFileSync(join(root, COMPILER), 'utf8'))
  const others = notices(root, ['node_modules/@types/node', 'node_modules/undici-types', COMPILER])
  emit('dist/checker/licenses.txt', `== typescript ${ts.version} (Apache-2.0)\n\n${notice}\n\n${others}`)
}
