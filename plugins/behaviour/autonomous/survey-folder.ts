// The top of the workspace, and the kinds of project that it shows.
import { join } from 'node:path'
import type { Agent } from '../../core/agent/contract.ts'
import { fieldsOf, parseJson } from '../../lib/json.ts'
import type { Fs } from '../../workspace/fs/contract.ts'
import { isHidden } from '../../workspace/fs/listing.ts'
import { asName } from '../surroundings/names.ts'

const MOST_ENTRIES = 40
const MOST_CHARACTERS = 1000
const MOST_JUDGED = 500
const MOST_READ = 1 << 18

type Has = (name: string) => boolean

/** The files that mark a kind of project, and its usual test command given the text of the first that is there. */
const KINDS: [kind: string, files: string[], test: (text: string, has: Has) => string | false][] = [
  ['Node', ['package.json'], nodeTest],
  ['Deno', ['deno.json', 'deno.jsonc'], () => 'deno test'],
  ['Python', ['pyproject.toml', 'pytest.ini', 'setup.cfg', 'tox.ini', 'requirements.txt', 'setup.py'], pythonTest],
  ['Rust', ['Cargo.toml'], () => 'cargo test'],
  ['Go', ['go.mod'], () => 'go test ./...'],
  ['Maven', ['pom.xml'], (_, has) => (has('mvnw') ? './mvnw test' : 'mvn test')],
  ['Gradle', ['build.gradle', 'build.gradle.kts'], (_, has) => (has('gradlew') ? './gradlew test' : 'gradle test')],
  ['Ruby', ['Gemfile'], (_, has) => (has('spec') ? 'bundle exec rspec' : has('Rakefile') && 'bundle exec rake test')],
  ['PHP', ['composer.json'], (text) => Boolean(testScript(text)) && 'composer test'],
  ['Elixir', ['mix.exs'], () => 'mix test'],
  ['Swift', ['Package.swift'], () => 'swift test'],
  ['CMake', ['CMakeLists.txt'], (text) => /enable_testing|CTest/i.test(text) && 'ctest, in the build folder'],
  ['Make', ['GNUmakefile', 'Makefile', 'makefile'], makeTest],
]

const testScript = (text: string): unknown => fieldsOf(fieldsOf(parseJson(text)).scripts).test

function nodeTest(text: string, has: Has): string | false {
  const script = testScript(text)
  // `npm init` writes a script that only fails.
  if (typeof script !== 'string' || script.includes('no test specified')) return false
  const locks = { 'pnpm-lock.yaml': 'pnpm', 'yarn.lock': 'yarn', 'bun.lock': 'bun run', 'bun.lockb': 'bun run' }
  return `${Object.entries(locks).find(([file]) => has(file))?.[1] ?? 'npm'} test`
}

function pythonTest(text: string, has: Has): string | false {
  const runner = has('uv.lock') ? 'uv run' : has('poetry.lock') ? 'poetry run' : 'python3 -m'
  if (text.includes('pytest') || has('pytest.ini') || has('conftest.py')) return `${runner} pytest`
  return has('tox.ini') && 'tox'
}

function makeTest(text: string): string | false {
  const target = ['test', 'check'].find((name) => new RegExp(`^${name} *:(?!=)`, 'm').test(text))
  return Boolean(target) && `make ${target}`
}

export async function describeFolder(fs: Fs, agent: Agent): Promise<string[]> {
  const root = await fs.realpath(agent, '.')
  const entries = (await fs.list(agent, root)).filter(({ name }) => name !== '.git')
  const names = new Set(entries.map(({ name }) => name))

  const isDotted = ({ name }: { name: string }): number => Number(name.startsWith('.'))
  const shown: string[] = []
  let room = MOST_CHARACTERS
  for (const { name, directory } of entries.toSorted((a, b) => isDotted(a) - isDotted(b)).slice(0, MOST_JUDGED)) {
    if (await isHidden(agent, join(root, name))) continue
    const text = asName(directory ? `${name}/` : name)
    if (shown.push(text) === MOST_ENTRIES || (room -= text.length) <= 0) break
  }
  const rest = entries.length > shown.length ? [`(${entries.length - shown.length} not listed)`] : []
  const lines = [`Top level: ${[...shown, ...rest].join(' ') || 'empty'}`]

  for (const [kind, files, test] of KINDS) {
    const file = files.find((name) => names.has(name))
    const path = file && (await fs.realpath(agent, file))
    if (!path || (await isHidden(agent, path)) || (await isHidden(agent, join(root, file)))) continue
    const bytes = await fs.read(agent, path, { start: 0, length: MOST_READ }).catch(() => undefined)
    const command = bytes && test(new TextDecoder().decode(bytes), (name) => names.has(name))
    if (bytes) lines.push(`Project: ${kind} (${file})${command ? `; its tests probably run with: ${command}` : ''}`)
  }
  return lines
}
