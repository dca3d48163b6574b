import { isAbsolute, join } from 'node:path'
import { shellWord } from '../../lib/text.ts'
import type { Finding } from '../../analysis/doctor/checks.ts'
import { findServer, samplesIn, type Workspace } from './find.ts'
import type { Language } from './languages.ts'

/** A server that is missing is worth a note only if the workspace has its language, or config names it. */
export function installed(workspace: Workspace, languages: readonly Language[], named: readonly string[]): Finding[] {
  const samples = samplesIn(workspace.cwd, languages)
  return languages.flatMap((language): Finding | [] => {
    const { name, program } = language
    const found = findServer(workspace, language, samples.get(language) ?? join(workspace.cwd, 'file'))
    const wanted = samples.has(language) || named.includes(name)
    if (found && isAbsolute(found.command[0]!))
      return { level: 'ok', text: `${name}: ${found.command.map(shellWord).join(' ')}` }
    if (!wanted) return []
    if (found) return { level: 'note', text: `${name}: ${found.command[0]} is used if the image has it` }
    const text = `${name}: no language server was found, so edits are not checked`
    return { level: 'note', text, fix: `install ${program}` }
  })
}
