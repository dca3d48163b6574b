// Reads the contracts that dsh ships, so that what the model is told cannot drift from them. It takes no
// compiler: the files are in Prettier's layout, in which indentation alone marks where a declaration ends.
import type { Dirent } from 'node:fs'
import { readdir, readFile } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { DshError } from 'dsh'

const KERNEL_FILES = ['kernel/runtime/context.ts', 'kernel/runtime/define.ts', 'kernel/config/typed-schema.ts']
const KINDS = new Map<string, Declaration['kind']>([
  ['Services', 'service'],
  ['Events', 'event'],
  ['LogEvents', 'log event'],
])
const COMMENT = /^\s*(\/\/|\/\*|\*)/

export interface Declaration {
  readonly kind: 'service' | 'event' | 'log event' | 'type'
  readonly name: string
  /** From the installation's root. */
  readonly file: string
  /** With its comment. */
  readonly text: string
}

export interface Contracts {
  readonly declarations: Declaration[]
  /** Where a name that a file imports comes from, under `file name`. */
  readonly imports: Map<string, { from: string; name: string }>
}

export async function readContracts(install: string): Promise<Contracts> {
  const layers = await readdir(join(install, 'plugins'), { withFileTypes: true })
  const domainsIn = async ({ name }: Dirent): Promise<string[]> =>
    (await readdir(join(install, 'plugins', name))).map((domain) => `${name}/${domain}`)
  const domains = (await Promise.all(layers.filter((layer) => layer.isDirectory()).map(domainsIn))).flat().toSorted()
  const contracts: Contracts = { declarations: [], imports: new Map() }
  for (const file of [...domains.map((domain) => `plugins/${domain}/contract.ts`), ...KERNEL_FILES]) {
    const text = await readFile(join(install, file), 'utf8').catch((error: NodeJS.ErrnoException) => {
      if (!KERNEL_FILES.includes(file) && (error.code === 'ENOENT' || error.code === 'ENOTDIR')) return ''
      throw new DshError('install', `cannot read ${join(install, file)} (${error.code}); reinstall dsh`)
    })
    collect(contracts, file, text.split(/\r?\n/))
  }
  return contracts
}

function collect(contracts: Contracts, file: string, lines: readonly string[]): void {
  for (const { comment, code } of statements(lines)) {
    const head = code[0]!
    const [, keyword, name] = /^(?:export )?(interface|type|function) (\w+)/.exec(head) ?? []
    const kind = name && KINDS.get(name)
    if (head.startsWith('declare module')) collect(contracts, file, bodyOf(code))
    else if (head.startsWith('import')) {
      const [, names = '', source = ''] = /\{([^}]*)\} from '([^']+)'/.exec(code.join(' ')) ?? []
      const from = source.startsWith('.') ? join(dirname(file), source) : source
      for (const [, original = '', alias] of names.matchAll(/(?:type )?(\w+)(?: as (\w+))?/g)) {
        contracts.imports.set(`${file} ${alias ?? original}`, { from, name: original })
      }
    } else if (kind) {
      for (const member of statements(bodyOf(code))) {
        const key = /^(?:readonly )?'?([^'(:?<]+)/.exec(member.code[0]!)?.[1]
        const text = [...member.comment, ...member.code].join('\n')
        if (key) contracts.declarations.push({ kind, name: key, file, text })
      }
    } else if (name) {
      const shown = keyword === 'function' ? code.slice(0, code.findIndex((line) => line.endsWith('{')) + 1) : code
      const text = [...comment, ...shown].join('\n')
      contracts.declarations.push({ kind: 'type', name, file, text: text.replace(/ \{$/, '') })
    }
  }
}

const bodyOf = (code: readonly string[]): string[] => code.slice(1, -1).map((line) => line.slice(2))

/** The unindented statements, each with the comment just above it. */
function statements(lines: readonly string[]): { comment: string[]; code: string[] }[] {
  const found: { comment: string[]; code: string[] }[] = []
  let comment: string[] = []
  for (const line of lines) {
    if (!line.trim()) comment = []
    else if (line.startsWith('/') || (comment.length && COMMENT.test(line))) comment.push(line)
    else if (/^[\s)\]}>]/.test(line)) found.at(-1)?.code.push(line)
    else found.push({ comment: comment.splice(0), code: [line] })
  }
  return found
}

/** The types that a declaration names. */
export function references({ declarations, imports }: Contracts, { file, text }: Declaration): Declaration[] {
  const code = text.replaceAll(/\/\*[^]*?\*\/|\/\/.*|'[^'\n]*'/g, '')
  return [...new Set(code.match(/\b[A-Z]\w*/g))].flatMap((word) => {
    const { from, name } = imports.get(`${file} ${word}`) ?? { from: file, name: word }
    const files = from === 'dsh' ? KERNEL_FILES : [from]
    return declarations.filter((one) => one.kind === 'type' && one.name === name && files.includes(one.file))
  })
}
