// The lint rule that keeps the layers apart. docs/internals/architecture.md gives the reasons.
import { existsSync, readFileSync } from 'node:fs'
import { dirname, join, relative, resolve } from 'node:path'
import { fileURLToPath } from 'node:url'
import { IN_MAIN, ON_DEMAND } from './bundled.mjs'

const root = fileURLToPath(new URL('../..', import.meta.url))
const read = (file) => readFileSync(join(root, file), 'utf8')
const manifest = JSON.parse(read('package.json'))

const SHIPPED = new Set([...Object.keys(manifest.dependencies), ...IN_MAIN, ...ON_DEMAND])

/** The optional package, which has dependencies of its own. */
const FLEET = JSON.parse(read('plugins/fleet/package.json')).dependencies

/** Code may use code of its own layer, and of those before it. */
const LAYERS = [
  'lib',
  'core',
  'providers',
  'safety',
  'workspace',
  'behaviour',
  'integrations',
  'agents',
  'analysis',
  'frontends',
  'launch',
  'fleet',
]
/** These layers are one domain each. */
const UNDIVIDED = ['lib', 'launch', 'fleet']

const ENTRY = /^plugins\/(launch\/|builtins\.ts$|frontends\/(command-line|sdk)\/)/
/** A feature's part in the start. The entry point runs these, and they are never reloaded. */
const AT_LAUNCH = /\/(manifest|startup(-[\w-]+)?)\.ts$/
const FRONT_END = /^plugins\/frontends\/(headless|tui|web|rpc|acp|a2a|demo\/demo\.ts)/
/** `protocol` is `control` as JSON-RPC. */
const FRONT_END_MAY_USE = ['control', 'protocol', 'cli']
/** It runs in a browser, with its libraries bundled. */
const WEB_APP = /^plugins\/frontends\/web\/app\//
/** These run in processes of their own, with their libraries bundled. */
const OWN_BUNDLE = /^plugins\/(behaviour\/extensions\/checker|workspace\/documents\/child)\//
const MODEL_FACING = /^plugins\/workspace\/(fs|shell)\/tool-/
const SEAMS = 'a file or shell tool uses the fs and shell services'

function placeOf(file) {
  const [, layer, folder] = file.split('/')
  return { layer, domain: UNDIVIDED.includes(layer) ? layer : `${layer}/${folder}` }
}

const isPlugin = (file) => existsSync(join(root, file)) && /^export default /m.test(read(file))

function libraryProblem(file, source, typeOnly) {
  const inApp = WEB_APP.test(file)
  if (inApp && !typeOnly && /^(node:|dsh$)/.test(source)) return 'the web app runs in a browser'
  if (source.startsWith('node:'))
    return /^node:(fs|child_process)/.test(source) && MODEL_FACING.test(file) ? SEAMS : undefined
  if (source === 'dsh') return file.startsWith('kernel/') ? 'the kernel imports its own files directly' : undefined
  const name = /^(@[^/]+\/)?[^/]+/.exec(source)[0]
  if (name === 'cordis' && file.startsWith('plugins/')) return 'a plugin reaches Cordis through "dsh"'
  if (file.startsWith('plugins/fleet/') && FLEET[name]) return
  if (SHIPPED.has(name) || ((typeOnly || inApp || OWN_BUNDLE.test(file)) && manifest.devDependencies[name])) return
  return `${name} is not a declared dependency`
}

/** Why `file` may not import `source`. Both paths are relative to the project's root. */
export function importProblem(file, source, typeOnly) {
  if (!/^(kernel|plugins)\//.test(file)) return
  if (!source.startsWith('.')) return libraryProblem(file, source, typeOnly)
  const target = join(dirname(file), source)
  if (file.startsWith('kernel/')) return target.startsWith('kernel/') ? undefined : 'the kernel imports no plugin'
  if (ENTRY.test(file) || target.startsWith('config/')) return
  if (AT_LAUNCH.test(file) && (target.startsWith('kernel/') || target === 'package.json')) return
  if (!target.startsWith('plugins/')) return 'a plugin reaches the kernel through "dsh"'
  const [own, other] = [placeOf(file), placeOf(target)]
  if (!LAYERS.includes(own.layer)) return `plugins/${own.layer} is no layer`
  if (MODEL_FACING.test(file) && /^plugins\/lib\/(files|process)\b/.test(target)) return SEAMS
  if (own.domain === other.domain) {
    return WEB_APP.test(file) === WEB_APP.test(target) ? undefined : 'the web app and its server share no code'
  }
  if (own.layer === 'lib') return 'plugins/lib knows no domain'
  if (own.domain === 'core/agent' && !['lib', 'core'].includes(other.layer)) return 'the loop imports no feature'
  if (isPlugin(target)) return "another domain's plugin is used through its service or its events"
  if (typeOnly || LAYERS.indexOf(other.layer) <= LAYERS.indexOf(own.layer)) return
  return `${own.layer} comes before ${other.layer}, and so may import only types from it`
}

const imports = {
  create(context) {
    const file = relative(root, resolve(context.filename))
    function check(node) {
      if (typeof node.source?.value !== 'string') return
      const problem = importProblem(file, node.source.value, (node.importKind ?? node.exportKind) === 'type')
      if (problem) context.report({ node, message: `Import not allowed: ${problem}.` })
    }
    return {
      ImportDeclaration: check,
      ImportExpression: check,
      ExportAllDeclaration: check,
      ExportNamedDeclaration: check,
      Property(node) {
        if (!FRONT_END.test(file) || node.key.name !== 'inject') return
        if (node.value.elements?.some(({ value }) => !FRONT_END_MAY_USE.includes(value))) {
          context.report({ node, message: 'A front end injects `control` alone.' })
        }
      },
      CallExpression({ callee, arguments: [service] }) {
        if (!FRONT_END.test(file) || callee.object?.name !== 'ctx' || callee.property?.name !== 'get') return
        if (service?.value !== 'control') context.report({ node: callee, message: 'A front end uses `control` alone.' })
      },
    }
  },
}

export default { meta: { name: 'dsh' }, rules: { imports } }
