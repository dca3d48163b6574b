// dsh's tools, as scripts written for Claude Code know them.
import { resolve } from 'node:path'
import type { Json, JsonObject, Kernel } from 'dsh'
import { expandHome } from '../../lib/paths.ts'
import type { Content } from '../../core/model/contract.ts'
import type { ToolCall } from '../../core/tools/contract.ts'
import { checkArguments } from '../../lib/parameters.ts'
import { textOf } from '../../core/session/transcript.ts'
import { patchedFiles, severalEdits, type View } from './edits.ts'

interface Spelling {
  /** The first is the one that scripts are given. */
  readonly names: readonly string[]
  /** From dsh's parameter to theirs. */
  readonly keys?: Readonly<Record<string, string>>
}

const FILE = { path: 'file_path' }
const SPELLINGS: ReadonlyMap<string, Spelling> = new Map<string, Spelling>([
  ['bash', { names: ['Bash'], keys: { background: 'run_in_background' } }],
  ['read', { names: ['Read'], keys: FILE }],
  ['edit', { names: ['Edit'], keys: FILE }],
  ['write', { names: ['Write'], keys: FILE }],
  ['grep', { names: ['Grep'] }],
  ['glob', { names: ['Glob'] }],
  ['web_fetch', { names: ['WebFetch'] }],
  ['web_search', { names: ['WebSearch'] }],
  ['skill', { names: ['Skill'], keys: { name: 'skill' } }],
  ['subagent', { names: ['Task', 'Agent'], keys: { agent: 'subagent_type', background: 'run_in_background' } }],
])

function namesOf({ tool }: ToolCall): string[] {
  // An MCP server's own spelling of the tool, but not the server's name alone.
  const aliases = tool.outside?.aliases?.filter((name) => /__.+__/.test(name)) ?? []
  return [...(SPELLINGS.get(tool.name)?.names ?? []), tool.name, ...aliases]
}

function inputOf({ tool, args, agent }: ToolCall, { dirs }: Kernel): JsonObject {
  const keys = SPELLINGS.get(tool.name)?.keys
  if (!keys) return args
  const input = Object.fromEntries(Object.entries(args).map(([key, value]) => [keys[key] ?? key, value]))
  if (typeof input.file_path === 'string') {
    input.file_path = resolve(agent.cwd, expandHome(input.file_path, dirs.home))
  }
  if (tool.name === 'bash' && typeof input.timeout === 'number') input.timeout *= 1000
  return input
}

/** The call as hooks see it: a patch is one call for each file. */
export function viewsOf(call: ToolCall, kernel: Kernel): View[] {
  const { tool, args, agent } = call
  const absolute = (path: string): string => resolve(agent.cwd, expandHome(path, kernel.dirs.home))
  const edits = tool.name === 'edit' && Array.isArray(args.edits) ? args.edits : []
  const parts =
    tool.name === 'apply_patch'
      ? patchedFiles(args.input, absolute)
      : edits.length
        ? [severalEdits(absolute(String(args.path)), edits)]
        : []
  if (!parts.length) return [{ names: namesOf(call), input: inputOf(call, kernel) }]
  return parts.map(({ names, input }) => ({ names: [...names, tool.name], input }))
}

/** The arguments that `updatedInput` stands for. It replaces them, unless it is only a part. Undefined if they stay. */
export function argsFrom(updated: JsonObject, call: ToolCall, kernel: Kernel): JsonObject | undefined {
  const { tool } = call
  const spelling = SPELLINGS.get(tool.name)
  const ours = new Map(Object.entries(spelling?.keys ?? {}).map(([key, theirs]) => [theirs, key]))
  const args = Object.fromEntries(Object.entries(updated).map(([key, value]) => [ours.get(key) ?? key, value]))
  // A label for the user, which these tools lack.
  if (spelling) delete args.description
  // Beside `edits`, these two were only a summary.
  const { input: shown } = viewsOf(call, kernel)[0]!
  for (const key of shown.edits ? ['old_string', 'new_string'] : []) if (args[key] === shown[key]) delete args[key]
  if (tool.name === 'bash' && typeof args.timeout === 'number') args.timeout /= 1000
  if (ours.has('file_path') && args.path === inputOf(call, kernel).file_path) args.path = call.args.path

  const merged = { ...call.args, ...args }
  // The schema of `edit` has two forms, and so cannot tell that a part is missing.
  const isPart = tool.name === 'edit' && !args.edits && !('old_string' in args && 'new_string' in args)
  for (const candidate of isPart ? [merged] : [args, merged]) {
    const checked = checkArguments(kernel, tool, candidate)
    if ('problem' in checked) continue
    const keys = Object.keys({ ...call.args, ...checked.value })
    const same = keys.every((key) => JSON.stringify(checked.value[key]) === JSON.stringify(call.args[key]))
    return same ? undefined : checked.value
  }
  // The pipeline says what is wrong with them.
  return merged
}

export function responseOf(call: ToolCall, { file_path: filePath }: JsonObject, content: readonly Content[]): Json {
  const { name } = call.tool
  const output = textOf(content, 'text', '\n')
  if (name.startsWith('mcp__')) return [{ type: 'text', text: output }]
  if (name === 'bash') return { stdout: output, stderr: '', interrupted: false }
  if (name === 'read') return { type: 'text', file: { filePath, content: output } }
  return { filePath, success: true, output }
}
