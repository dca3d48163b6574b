// Several edits, and patches, as scripts for Claude Code's Edit, MultiEdit and Write know them.
import type { JsonObject } from 'dsh'
import { operationsIn, sideOf } from '../../workspace/fs/patch-format.ts'

/** A call, or the part of one that concerns one file. */
export interface View {
  /** The first is the one that scripts are given. */
  names: string[]
  input: JsonObject
}

type Edit = { old_string: string; new_string: string }

/** A script that knows only Edit finds all of the old and the new text where it looks for them. */
export function severalEdits(file_path: string, edits: readonly Edit[]): View {
  const all = (key: keyof Edit): string => edits.map((edit) => edit[key]).join('\n')
  const input = { file_path, old_string: all('old_string'), new_string: all('new_string'), edits }
  return { names: ['Edit', 'MultiEdit'], input }
}

export function patchedFiles(patch: unknown, absolute: (path: string) => string): View[] {
  return operationsIn(patch).flatMap((operation): View | View[] => {
    const file_path = absolute(operation.path)
    if (operation.kind === 'add') return { names: ['Write'], input: { file_path, content: operation.content } }
    const deleted = { names: ['Edit', 'Write'], input: { file_path, old_string: '', new_string: '', deleted: true } }
    if (operation.kind === 'delete') return deleted
    const edits = operation.hunks.map((hunk) => ({
      old_string: sideOf(hunk, '-').join('\n'),
      new_string: sideOf(hunk, '+').join('\n'),
    }))
    if (!operation.to || absolute(operation.to) === file_path) return severalEdits(file_path, edits)
    const { names, input } = severalEdits(absolute(operation.to), edits)
    return [deleted, { names: [...names, 'Write'], input: { ...input, moved_from: file_path } }]
  })
}
