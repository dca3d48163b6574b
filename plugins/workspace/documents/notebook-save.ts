// Puts changed cells into a notebook's JSON, and leaves every other byte as it is.
import type { Json } from 'dsh'
import { findNodeAtLocation, parseTree, type Node } from 'jsonc-parser'
import { sha256 } from '../../lib/files.ts'
import type { Cell } from './notebook-view.ts'

/** `origin` is the cell's index in the old notebook. A `changed` cell loses what running it had left. */
export type Placed = Cell & { origin?: number; changed: boolean }

/** Each key of a cell, with its value as JSON text. */
type Members = Map<string, string>

class Writer {
  readonly list: Node
  /** What starts a line at this depth. It is empty in a file of one line. */
  private readonly line: (depth: number) => string
  private readonly colon: string
  private readonly comma: string
  private readonly ascii: boolean

  constructor(private readonly text: string) {
    const root = parseTree(text)!
    this.list = findNodeAtLocation(root, ['cells'])!
    const [key, value] = root.children![0]!.children as [Node, Node]
    const [, end = '', indent = ''] = /(\r?\n)([ \t]*)$/.exec(text.slice(root.offset, key.offset)) ?? []
    this.line = (depth) => end + indent.repeat(depth)
    this.colon = text.slice(key.offset + key.length, value.offset)
    this.comma = end || this.colon === ':' ? ',' : ', '
    this.ascii = /(?<!\\)\\u(?!00[0-7])/.test(text) && !/[^\0-\x7f]/.test(text)
  }

  raw({ offset, length }: Node): string {
    return this.text.slice(offset, offset + length)
  }

  block(brackets: '[]' | '{}', items: readonly string[], depth: number): string {
    const inside = items.map((item) => this.line(depth + 1) + item).join(this.comma)
    return items.length ? `${brackets[0]}${inside}${this.line(depth)}${brackets[1]}` : brackets
  }

  private string(value: string): string {
    const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`
    return this.ascii ? JSON.stringify(value).replace(/[^\0-\x7f]/g, escape) : JSON.stringify(value)
  }

  /** A line that was there keeps its own escapes. */
  private source(source: string, old: Node | undefined): string {
    if (old?.type === 'string') return this.string(source)
    const spelled = new Map(old?.children?.map((node) => [node.value, this.raw(node)]))
    const lines = (source ? source.split(/(?<=\n)/) : []).map((line) => spelled.get(line) ?? this.string(line))
    return this.block('[]', lines, 3)
  }

  cell({ type, source, origin, changed }: Placed, id: string | undefined): string {
    const old = origin === undefined ? undefined : this.list.children![origin]!
    if (old && !changed) return this.raw(old)
    const pairs = old?.children!.map(({ children }) => children as [Node, Node]) ?? []
    const members: Members = new Map(pairs.map(([key, value]) => [key.value, this.raw(value)]))
    const sorted = [...members.keys()].every((key, at, keys) => !at || keys[at - 1]! < key)
    const set = (key: string, value: Json): unknown => members.set(key, JSON.stringify(value))
    set('cell_type', type)
    if (!old) set('metadata', {})
    if (!old && id) set('id', id)
    members.set('source', this.source(source, old && findNodeAtLocation(old, ['source'])))
    if (type === 'code') {
      set('execution_count', null)
      set('outputs', [])
    }
    // The format's schema allows these only in some types of cell.
    for (const key of type === 'code' ? ['attachments'] : ['execution_count', 'outputs']) members.delete(key)
    const keys = sorted ? [...members.keys()].toSorted() : [...members.keys()]
    return this.block(
      '{}',
      keys.map((key) => JSON.stringify(key) + this.colon + members.get(key)),
      2,
    )
  }
}

/** New ids come from the content, so that what is previewed is what is written. */
export function saveCells(text: string, cells: readonly Placed[], withIds: boolean): string {
  const writer = new Writer(text)
  const { offset, length } = writer.list
  const seed = sha256(text)
  const idOf = ({ source }: Placed, at: number): string => sha256(`${seed} ${at} ${source}`).slice(0, 8)
  const written = cells.map((cell, at) => writer.cell(cell, withIds ? idOf(cell, at) : undefined))
  return text.slice(0, offset) + writer.block('[]', written, 1) + text.slice(offset + length)
}
