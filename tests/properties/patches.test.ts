// Patches against real git, and edits against plain replacement.
import { spawnSync } from 'node:child_process'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parsePatch } from '../../plugins/workspace/fs/patch-format.ts'
import { applyHunks } from '../../plugins/workspace/fs/patch-hunks.ts'
import { replace, replaceInTurn } from '../../plugins/workspace/fs/replace.ts'
import { fold } from '../../plugins/workspace/fs/look-alikes.ts'
import { makeFolders } from '../support/harness.ts'
import { outcome, runs, soup } from '../support/property.ts'

const LINES = ['', '}', '  a', '\ta', 'b ', '“b”', '"b"', '-c', '+c', '@@', '*** End Patch', '*** Add File: x', 'é']

test("a patch made from git's diff gives the new text, or is refused as ambiguous", () => {
  const { cwd, put } = makeFolders()
  const line = fc.oneof(fc.constantFrom(...LINES), fc.constantFrom('', '}'), fc.nat(30).map(String))
  const rows = fc.array(fc.tuple(line, fc.constantFrom(...'       -+')), { maxLength: 40, size: 'max' })
  let applied = 0
  const property = fc.property(
    rows,
    fc.constantFrom('\n', '\r\n'),
    fc.boolean(),
    fc.boolean(),
    fc.integer({ min: 1, max: 3 }),
    (all, end, oldEnds, newEnds, context) => {
      const side = (without, ends) =>
        all.flatMap(([text, sign]) => (sign === without ? [] : `${text}\n`)).join('') + (ends ? '' : 'last')
      const [before, after] = [side('+', oldEnds), side('-', newEnds)]
      fc.pre(before !== after && before.includes('\n'))
      put('a', before)
      put('b', after)
      const { stdout } = spawnSync(
        'git',
        ['diff', '--no-index', '--no-color', '--no-ext-diff', `-U${context}`, 'a', 'b'],
        { cwd, encoding: 'utf8' },
      )
      const hunks = stdout.slice(stdout.indexOf('\n@@')).replaceAll(/\n@@ -[^\n]*/g, '\n@@')
      const [{ hunks: parsed }] = parsePatch(`*** Begin Patch\n*** Update File: a${hunks}*** End Patch`)
      const { value, refusal } = outcome(() => applyHunks(before.replaceAll('\n', end), parsed, 'a').after)
      if (refusal) return void expect(refusal).toMatch(/fits at lines/)
      applied++
      expect(value).toBe(after.replaceAll('\n', end))
    },
  )
  const options = runs(150)
  fc.assert(property, options)
  expect(applied).toBeGreaterThan(options.numRuns * 0.8)
})

test('several edits agree with one replacement after another', () => {
  const text = (most) => soup([...'abcdef\n', '🎉'], most)
  const edits = fc.array(
    fc.record({ old_string: text(2).filter(Boolean), new_string: text(3), replace_all: fc.boolean() }),
    { minLength: 1, maxLength: 3 },
  )
  const plain = (now, { old_string: from, new_string: to, replace_all: all }) =>
    now?.includes(from) && from !== to && (all || now.indexOf(from) === now.lastIndexOf(from))
      ? now.replaceAll(from, to)
      : undefined
  const property = fc.property(text(30), edits, (body, list) => {
    expect(outcome(() => replaceInTurn(body, list, 'f').at(-1).after).value).toBe(list.reduce(plain, body))
  })
  fc.assert(property, runs(1000))
})

test('an edit of look-alike text changes only what the model changed, or nothing', () => {
  const alike = [
    ['"', '“'],
    ["'", '’'],
    ['-', '–'],
    [' ', '\u00a0'],
    ['é', 'e\u0301'],
    ['\n', ' \n'],
    ['x\n    y', 'x\n\ty'],
    ['ab', 'a\u200bb'],
  ]
  const pieces = fc.array(fc.constantFrom(...alike, ...[...'pq(. \n'].map((one) => [one, one])), { maxLength: 8 })
  let applied = 0
  const property = fc.property(pieces, pieces, (left, right) => {
    const text = (side, word) =>
      `<${left.map((one) => one[side]).join('')},${word},${right.map((one) => one[side]).join('')}>`
    const edit = { path: 'f', old_string: text(0, 'old'), new_string: text(0, 'new') }
    const { value } = outcome(() => replace(`top\n${text(1, 'old')} end`, edit).after)
    expect(fold(text(0, ''))).toBe(fold(text(1, '')))
    if (value === undefined) return
    applied++
    expect(value).toBe(`top\n${text(1, 'new')} end`)
  })
  const options = runs(500)
  fc.assert(property, options)
  expect(applied).toBeGreaterThan(options.numRuns * 0.9)
})
