import { cpSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { expect, test } from 'vitest'
import { SERVICES } from '../../../plugins/behaviour/confined/child/services.ts'
import { readContracts } from '../../../plugins/behaviour/extensions/contracts.ts'
import { makeFolders, startDsh } from '../../support/harness.ts'

const ROOT = fileURLToPath(new URL('../../..', import.meta.url))
const start = (options) => startDsh({ config: { preset: 'creator' }, ...options })

test('every running service and every event in a contract is listed', async () => {
  const dsh = await start()
  const { text } = await dsh.call('extension_services')
  const services = dsh.ctx.kernel.plugins().flatMap(({ provides }) => provides)
  const events = readdirSync(join(ROOT, 'plugins'), { recursive: true })
    .filter((file) => file.endsWith('/contract.ts'))
    .flatMap((file) => [...readFileSync(join(ROOT, 'plugins', file), 'utf8').matchAll(/'(\w+\/[\w-]+)'\(/g)])
    .map(([, name]) => name)
  expect(Math.min(services.length, events.length)).toBeGreaterThan(10)
  for (const name of services) expect(text).toContain(`\n- ${name}: `)
  for (const name of events) expect(text).toContain(`\n- ${name} `)
  expect(text).toContain('- tools: register, get, specs')
  const forExtensions = [...SERVICES.keys()].filter((name) => name !== 'storage')
  expect(text).toContain(`A confined extension has the services ${forExtensions.join(', ')}, and`)
})

test('a declaration comes with its comment and the types that it names, within bounds', async () => {
  const dsh = await start()
  const contract = async (name) => (await dsh.call('extension_contract', { name })).text
  const tools = await contract('ctx.tools')
  expect(tools).toMatch(/^\/\/ service, running .*\ntools: Tools\n\nexport interface Tools/)
  expect(tools).toContain('export interface Tool<A')
  expect(tools).toContain('Not shown; ask for them by name')
  expect(tools.length).toBeLessThan(10_500)
  const approve = await contract('tools/approve')
  expect(approve).toMatch(/\/\*\* waterfall: [^]*'tools\/approve'\(\n {2}call: ToolCall,[^]*\n\): Awaitable/)
  expect(approve).toContain('export type Denial')
  expect(await contract('tool/result')).toContain('export type ToolResult')
  for (const name of ['BaseContext', 'PluginDefinition', 'Builders'])
    expect(await contract(name)).toContain(`interface ${name}`)
  expect(await contract('agent/prestep')).toContain('did you mean "agent/pre-step"')
})

test('a new contract appears by itself, and its service is marked as not running', async () => {
  const folders = makeFolders()
  const install = join(folders.root, 'install')
  cpSync(join(ROOT, 'kernel'), join(install, 'kernel'), { recursive: true })
  folders.put(
    join(install, 'plugins/behaviour/weather/contract.ts'),
    "/**\r\n * The sky.\r\n */\r\nexport interface Weather {\r\n  now(): string\r\n}\r\n\r\ndeclare module 'dsh' {\r\n  interface Services {\r\n    weather: Weather\r\n  }\r\n}\r\n",
  )
  const dsh = await start({ folders })
  dsh.ctx.kernel.dirs.install = install
  expect((await dsh.call('extension_services')).text).toContain('would wait: weather')
  expect((await dsh.call('extension_contract', { name: 'weather' })).text).toBe(
    '// service, not running here (plugins/behaviour/weather/contract.ts)\nweather: Weather\n\n/**\n * The sky.\n */\nexport interface Weather {\n  now(): string\n}',
  )
})

test('the package ships every file that is read', async () => {
  const { files } = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'))
  const { declarations } = await readContracts(ROOT)
  const read = declarations.map(({ file }) => file.replace(/^plugins\/[^/]+\/[^/]+/, 'plugins/*/*'))
  expect(files).toEqual(expect.arrayContaining([...new Set(read)]))
})
