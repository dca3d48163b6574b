// Has an extension's types checked. The compiler gets a process of its own, so that it holds up nothing, can be
// killed, and leaves no memory behind.
import { join } from 'node:path'
import { DshError, type Kernel } from 'dsh'
import { describeExit, runProgram } from '../../lib/process.ts'
import { oneLine } from '../../lib/text.ts'
import { suggestName } from '../watchdog/names.ts'
import { MAX_PROBLEMS, quoteLine, refusal } from './check.ts'
import type { Job, Problem } from './checker/job.ts'
import { rowId } from './state.ts'

const DEADLINE_SECONDS = 30
const MAX_MEGABYTES = 512
const UNCHECKED = /^\s*\/\/\s*@ts-nocheck\b/
const WAY_OUT = 'Simplify its types, or make its first line // @ts-nocheck.'

/** Throws if the source has errors. Otherwise returns its warnings, as text. */
export async function checkTypes(
  kernel: Kernel,
  name: string,
  job: Job,
  signal: AbortSignal,
  seconds = DEADLINE_SECONDS,
): Promise<string> {
  if (UNCHECKED.test(job.source)) return ''
  const folder = join(kernel.dirs.install, 'dist/checker')
  const argv = [process.execPath, `--max-old-space-size=${MAX_MEGABYTES}`, join(folder, 'main.cjs')]
  const options = { cwd: '/', env: {}, input: JSON.stringify(job), timeoutMs: seconds * 1000, signal }
  const ended = await runProgram(argv, options)
  signal.throwIfAborted()
  if (ended.stopped) throw refusal(`checking its types took over ${seconds} seconds. ${WAY_OUT}`)
  if (ended.code !== 0) {
    const error = /^(\w*Error|FATAL ERROR):.*/m.exec(ended.stderr.toString())?.[0] ?? `it ${describeExit(ended)}`
    if (/ENOENT|Cannot find module/.test(error)) throw new DshError('install', `${folder} is incomplete; reinstall dsh`)
    throw refusal(`the type checker failed (${oneLine(error)}). ${WAY_OUT}`)
  }
  const problems = JSON.parse(ended.stdout.toString()) as Problem[]
  const errors = problems.filter(({ warning }) => !warning)
  if (errors.length) throw refusal(list(kernel, name, job.source, errors))
  return list(kernel, name, job.source, problems)
}

export function list(kernel: Pick<Kernel, 'suggest'>, name: string, source: string, all: readonly Problem[]): string {
  const lines = source.split('\n')
  const problems = [...new Map(all.map((one) => [one.text, one] as const).toReversed()).values()].toSorted(
    (a, b) => a.line - b.line,
  )
  const shown = problems.slice(0, MAX_PROBLEMS)
  const described = shown.map(({ line, text, spelling }) => {
    const hint = spelling ? suggestName(kernel, spelling.word, spelling.known) || spelling.otherwise : ''
    return `${rowId(name)}.ts:${line}: ${text}${hint}\n${quoteLine(lines[line - 1] ?? '')}`
  })
  if (problems.length > shown.length) described.push(`And ${problems.length - shown.length} more.`)
  const declarations = [...new Set(shown.flatMap((one) => one.declarations ?? []))]
  if (declarations.length) described.push('dsh declares:', ...declarations.map((one) => `  ${one}`))
  return described.join('\n')
}
