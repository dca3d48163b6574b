import { DshError } from 'dsh'
import { decodeFile, encodeFile } from '../../lib/text-file.ts'
import type { Agent } from '../../core/agent/contract.ts'
import { creation, type Change } from './change.ts'
import type { Fs } from './contract.ts'
import { CUT_NOTICE } from './lines.ts'
import { describeLookAlikes } from './look-alike-names.ts'
import { knowledgeOf } from './seen.ts'
import type { Snapshot } from './snapshot.ts'

/** Gives a file a whole new content. With `unread`, the model need not have read the old. */
export async function overwriting(
  fs: Fs,
  agent: Agent,
  { path, old }: Snapshot,
  args: { path: string; content: string },
  unread = false,
): Promise<Change> {
  const given = args.content.toWellFormed()
  const format = await agent.scope.serial('fs/format', path, old?.bytes ?? Buffer.alloc(0))
  if (!old) {
    const alike = await describeLookAlikes(fs, agent, path)
    if (alike)
      throw new DshError('look-alike', `${args.path} was not created, since ${alike}. To have both, use a command.`)
    return creation(path, args.path, (format && format.write?.('', given, args.path)?.after) || given)
  }

  const knowledge = knowledgeOf(agent, path, old.bytes)
  const file = knowledge.encoding && decodeFile(old.bytes, knowledge.encoding)
  if (!file) throw new DshError('binary', `${args.path} is a binary file. To replace it, remove it first.`)
  const { after: content = given, shown } = (format && format.write?.(file.text, given, args.path)) || {}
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
  const cut = CUT_NOTICE.exec(given)?.[0]
  if (cut && !file.text.includes(cut)) {
    throw new DshError('unread', `The content has a line that read cut short, so nothing was written. Edit a part.`)
  }
  const bytes = encodeFile(file, after, args.path)
  const report = `Wrote ${args.path}.${toCrlf ? ' Its CRLF line ends were kept.' : ''}${shown?.report ? ` ${shown.report}` : ''}`
  return { path, old, bytes, before: file.text, after, ...shown, report, knowledge: { ...knowledge, state } }
}
