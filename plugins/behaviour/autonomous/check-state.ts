// Where a turn stands with its check, read from the log.
import { CONTINUE } from '../../core/agent/outcome.ts'
import type { Projection } from '../../core/session/contract.ts'
import { textOf } from '../../core/session/transcript.ts'

/** The topic of the note that asks for the check. */
export const CHECK = 'final-check'

export interface CheckState {
  /** What the user has said since the last turn that completed, so that "continue" is not taken for the task. */
  requests: string[]
  /** The latest reply's text, after that of the cut-off replies which it continues. */
  words: string
  continues: boolean
  /** This turn has had its check. */
  asked: boolean
  /** The answer that was given before the check, until the reply that ends it. */
  answer?: string
  /** The tools that the check has called, until somebody finds more work to do. */
  tools?: Set<string>
}

export const checkState: Projection<CheckState> = {
  init: () => ({ requests: [], words: '', continues: false, asked: false }),
  apply(state, { type, data }) {
    if (type === 'turn/end')
      return { ...checkState.init(), requests: data.status === 'completed' ? [] : state.requests }
    if (type === 'inbox/add' && data.topic === CHECK)
      return { ...state, asked: true, answer: state.words, tools: new Set() }
    if (type === 'inbox/add' && data.kind === 'steer' && state.answer === undefined) state.tools = undefined
    if (type === 'user/message' && data.topic === CONTINUE) state.continues = true
    if (type === 'user/message' && data.source === 'user') {
      state.requests.push(textOf(data.content, 'text', '\n'))
      return { ...state, answer: undefined, tools: undefined }
    }
    if (type !== 'assistant/message') return
    state.words = (state.continues ? state.words : '') + textOf(data.content, 'text', '')
    state.continues = false
    const calls = data.content.filter((block) => block.type === 'call')
    for (const { name } of calls) state.tools?.add(name)
    if (!calls.length && data.stop !== 'interrupted') state.answer = undefined
  },
}
