// What other harnesses call the tools and their parameters. Models that were trained there use those names here.

/** Without case and separators, so that `filePath` is `file_path`. */
const plain = (name: string): string => name.toLowerCase().replaceAll(/[_-]/g, '')

const table = (entries: Record<string, string>): ReadonlyMap<string, string> =>
  new Map(Object.entries(entries).flatMap(([ours, theirs]) => theirs.split(' ').map((name) => [plain(name), ours])))

const TOOLS = table({
  bash: 'shell shell_command run_shell_command run_command execute_command execute_bash exec_command run_terminal_cmd',
  read: 'read_file view_file',
  write: 'write_file write_to_file',
  edit: 'edit_file str_replace MultiEdit',
  grep: 'grep_search search_file_content',
  subagent: 'Agent Task',
})

const PARAMETERS = table({
  path: 'file_path target_file absolute_path',
  command: 'cmd',
  content: 'contents file_text file_content',
  old_string: 'old_str old_text',
  new_string: 'new_str new_text',
  background: 'run_in_background is_background',
  pattern: 'regex glob_pattern',
  agent: 'subagent_type',
})

function meant(name: string, known: readonly string[], synonyms: ReadonlyMap<string, string>): string | undefined {
  const alike = known.filter((one) => plain(one) === plain(name))
  if (alike.length) return alike.length === 1 ? alike[0] : undefined
  const synonym = synonyms.get(plain(name))
  return known.find((one) => one === synonym)
}

/** The one of `known` that the name can only mean. */
export const toolMeant = (name: string, known: readonly string[]): string | undefined =>
  meant(name.replace(/^(functions|default_api)\./, ''), known, TOOLS)

export const parameterMeant = (name: string, known: readonly string[]): string | undefined =>
  meant(name, known, PARAMETERS)
