import { DshError } from 'dsh'
import { decodeFile, encodeFile } from '../../lib/text-file.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { creation, type Change } from './change.ts'
import { CUT_NOTICE } from './lines.ts'
import { knowledgeOf } from './seen.ts'
import type { Snapshot } from './snapshot.ts'

/** Gives a file a whole new content. With `unread`, the model need not have read the old. */
export function overwriting(
  agent: Agent,
  { path, old }: Snapshot,
  args: { path: string; content: string },
  unread = false,
): Change {
  const content = args.content.toWellFormed()
  if (!old) return creation(path, args.path, content)

  const knowledge = knowledgeOf(agent, path, old.bytes)
  const file = knowledge.encoding && decodeFile(old.bytes, knowledge.encoding)
  if (!file) throw new DshError('binary', `${args.path} is a binary file. To replace it, remove it first.`)
  // `read` shows neither the mark nor the line ends, so the model cannot be asked to reproduce them.
  const count = (end: string): number => file.text.split(end).length - 1
  const toCrlf = file.text.includes('\r\n') && count('\r\n') * 2 > count('\n') && !content.includes('\r')
  const body = file.mark ? content.replace(/^\ufeff/, '') : content
  const after = toCrlf ? body.replaceAll('\n', '\r\n') : body

  const state = after === file.text ? 'current' : knowledge.state
  if (state === 'stale') {
    throw new DshError('changed', `${args.path} has changed since you read it, so nothing was written. Read it again.`)
  }
  if (state === 'unread' && !unread && old.bytes.length) {
    throw new DshError('unread', `${args.path} already exists, so nothing was written. Read it first, or edit a part.`)
  }
  const cut = CUT_NOTICE.exec(content)?.[0]
  if (cut && !file.text.includes(cut)) {
    throw new DshError('unread', `The content has a line that read cut short, so nothing was written. Edit a part.`)
  }
  const bytes = encodeFile(file, after, args.path)
  const report = `Wrote ${args.path}.${toCrlf ? ' Its CRLF line ends were kept.' : ''}`
  return { path, old, bytes, before: file.text, after, report, knowledge: { ...knowledge, state } }
}
