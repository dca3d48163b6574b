// How a tool call looks in an editor.
import type { ToolCallContent } from '@agentclientprotocol/sdk'
import type { Content } from '../../core/model/contract.ts'
import { fenced } from '../../core/ui/markdown.ts'

export const textOf = (content: readonly Content[]): string =>
  content.map((block) => (block.type === 'text' ? block.text : '[image]')).join('\n')

export const markdown = (text: string): ToolCallContent => ({ type: 'content', content: { type: 'text', text } })

/** A unified diff of a call's files, which `paths` gives by the names that the call has for them. */
export function diffOf(diff: string, paths: ReadonlyMap<string, string> = new Map()): ReturnType<typeof fileDiff> {
  if (paths.size < 2) return fileDiff(diff, [...paths.values()][0])
  const content = diff.split(/^(?=--- .*\n\+\+\+ .*\n(?:@@ |--- |(?![^])))/m).flatMap((part) => {
    const [, before = '', after = ''] = /^--- (.*)\n\+\+\+ (.*)/.exec(part) ?? []
    return fileDiff(part, paths.get(after) ?? (after === '/dev/null' ? paths.get(before) : undefined)).content
  })
  return { content }
}

/** One ACP diff for each hunk. A diff that was cut short is shown as text. */
function fileDiff(diff: string, path: string | undefined): { content: ToolCallContent[]; line?: number } {
  const [head = '', ...parts] = diff.split(/^@@ -[\d,]+ \+(\d+).*\n/m)
  const hunks = parts.filter((_, index) => index % 2).map((hunk) => hunk.replace(/\n$/, '').split('\n'))
  if (!path || !hunks.length || hunks.flat().some((line) => !/^[ +\\-]/.test(line))) {
    return { content: [markdown(fenced(diff, 'diff'))] }
  }
  const side = (lines: string[], sign: string): string =>
    lines
      .map((line, at) => {
        if (line[0] !== ' ' && line[0] !== sign) return ''
        return line.slice(1) + (lines[at + 1]?.startsWith('\\') ? '' : '\n')
      })
      .join('')
  const created = head.includes('--- /dev/null')
  return {
    content: hunks.map((lines) => ({
      type: 'diff',
      path,
      oldText: created ? null : side(lines, '-'),
      newText: side(lines, '+'),
    })),
    line: Number(parts[0]) + hunks[0]!.findIndex((line) => !line.startsWith(' ')),
  }
}
