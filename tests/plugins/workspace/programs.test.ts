import { expect, test } from 'vitest'
import { startDsh } from '../../support/harness.ts'

test('a program gets its words as they are, in the sandbox, within its limits', async () => {
  const dsh = await startDsh()
  const agent = await dsh.open()
  const run = (words, options) => dsh.ctx.get('programs').run(agent, words, options)
  const odd = ['$(touch made)', "it's", '*', '', '~', 'a\nb']
  expect(await run(['printf', '%s|', ...odd])).toEqual({ code: 0, output: `${odd.join('|')}|` })
  await run(['touch', `${dsh.home}/outside`])
  expect([dsh.has('made'), dsh.has(`${dsh.home}/outside`)]).toEqual([false, false])
  expect((await run(['false'], { readOnly: true })).code).toBe(1)
  await expect(run(['sleep', '60'], { seconds: 0.1 })).rejects.toThrow('it ran for over 0.1 s')
  await expect(run(['yes'])).rejects.toThrow('it wrote over')
  await expect(run('git status')).rejects.toThrow("['git', 'status']")
})
