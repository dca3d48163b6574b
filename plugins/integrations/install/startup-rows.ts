// Turns each row that names a package from elsewhere into rows for its installed files. It never fetches anything.
import type { Layer } from '../../../kernel/config/compose.ts'
import { merge, plain, treeOf, valueAt, type Branches, type Tree } from '../../../kernel/config/tree.ts'
import type { Sources } from '../../launch/contract.ts'
import { fieldsOf } from '../../lib/json.ts'
import { contentRow, filesIn, FROM_ELSEWHERE, installedAt, placeOf } from './installed.ts'

const mapOf = (tree: Tree | undefined): Branches => (tree?.value instanceof Map ? tree.value : new Map())
const rowsOf = ({ tree }: Layer): Branches => mapOf(valueAt(tree, ['plugins']))
const field = (row: Tree | undefined, key: string): Tree['value'] | undefined => valueAt(row, [key])?.value

/** `later` are the entries of this id in the layers above. */
function expand(id: string, row: Tree, later: readonly Tree[], { dirs, flags }: Sources): [string, Tree][] {
  const use = field(row, 'use')
  const counts = typeof use === 'string' && FROM_ELSEWHERE.test(use) && !later.some((one) => field(one, 'use'))
  if (!counts || flags.safeMode) return [[id, row]]

  const fields = new Map(mapOf(row))
  const { at } = fields.get('use')!
  const place = placeOf(dirs, use, fieldsOf(fields.has('pin') && plain(fields.get('pin')!, true)))
  const installed = installedAt(place)
  const using = (name: string): [string, Tree] => [id, { ...row, value: fields.set('use', treeOf(name, at)) }]
  if (!installed) return [using('not-installed')]

  const { name, code, content } = installed
  const config = treeOf({ path: filesIn(place), name }, at)
  if (!code) {
    fields.set('config', { at, value: new Map([...mapOf(fields.get('config')), ...mapOf(config)]) })
    // There is no code to confine.
    fields.delete('sandbox')
    return [using('package')]
  }
  const switches = [row, ...later].map((one) => (typeof one.value === 'boolean' ? one.value : field(one, 'enabled')))
  const isOn = switches.findLast((one) => typeof one === 'boolean') ?? true
  const beside = treeOf({ use: 'package', config: plain(config) }, at)
  return content && isOn ? [using(filesIn(place)), [contentRow(id), beside]] : [using(filesIn(place))]
}

export function withPackages(layers: readonly Layer[], sources: Sources): readonly Layer[] {
  return layers.map((layer, index) => {
    const rows = [...rowsOf(layer)]
    if (!rows.some(([, row]) => field(row, 'use'))) return layer
    const later = (id: string): Tree[] => layers.slice(index + 1).flatMap((one) => rowsOf(one).get(id) ?? [])
    const expanded = rows.flatMap(([id, row]) => expand(id, row, later(id), sources))
    // What the file itself says of a package's second row is merged into it.
    const value: Branches = new Map()
    for (const [id, row] of expanded) value.set(id, combine(value.get(id), row))
    const top = new Map(mapOf(layer.tree))
    return { ...layer, tree: { ...layer.tree, value: top.set('plugins', { ...top.get('plugins')!, value }) } }
  })
}

function combine(first: Tree | undefined, second: Tree): Tree {
  return first?.value === false ? first : merge(first, second, () => false, '')
}
