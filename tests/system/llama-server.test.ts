// Sends dsh's requests, byte for byte, to llama.cpp, which renders them with a model's own chat template and makes a
// grammar of their tools. The replies in the history are scripted, since the model behind the server knows nothing.
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { startCli } from '../support/cli.ts'
import { lacksLlama, startLlama } from '../support/llama-server.ts'
import { providerConfig } from '../support/provider.ts'

const PRESETS = readdirSync(new URL('../../presets', import.meta.url)).flatMap(
  (name) => /^(.*)\.yaml$/.exec(name)?.[1] ?? [],
)

/** For a model's name, which selects its family's dialect, the templates that get its requests. */
const TEMPLATES = {
  unknown: [
    'meta-llama-Llama-3.1-8B-Instruct',
    'Qwen-Qwen3-0.6B',
    'Qwen3-Coder',
    'google-gemma-4-31B-it',
    'deepseek-ai-DeepSeek-V3.1',
    'openai-gpt-oss-120b',
    'NousResearch-Hermes-3-Llama-3.1-8B-tool_use',
    'ibm-granite-granite-4.0',
  ],
  'mistral-small': ['Mistral-Small-3.2-24B-Instruct-2506', 'mistralai-Ministral-3-14B-Reasoning-2512'],
}

/** A plugin whose tool has a pattern that is not anchored. */
const RINGS = `import { definePlugin, Schema } from 'dsh'
const parameters = Schema.object({ ring: Schema.string().pattern(/[A-Z]+/) })
const tool = { name: 'find_ring', description: 'Find a ringed bird.', parameters, execute: () => 'None' }
export default definePlugin({ name: 'rings', inject: ['tools'], apply: (ctx) => void ctx.tools.register(tool) })`

const bash = ['bash', { command: 'echo heron' }]

/** The bodies of a session whose first turn is stopped after its call, so that the second follows a result. */
async function requestsOf({ model = 'unknown', dialect = {}, calls = [bash], ...settings }) {
  const cli = await startCli()
  cli.put(join(cli.env.DSH_HOME, 'rings.ts'), RINGS)
  const { local } = providerConfig(cli.provider.url, 'openai-chat').providers
  cli.configure({ model: `local/${model}`, providers: { local: { ...local, dialect } }, ...settings })
  const check = settings.preset === 'autonomous' ? [{ text: 'CONFIRMED' }] : []
  const replies = [
    { thinking: 'Hm', text: 'Looking.', calls },
    { calls: [bash] },
    { thinking: 'So', text: 'One.' },
    ...check,
    { text: 'Two.' },
    ...check,
  ]
  cli.provider.script(...replies)
  const runs = [
    ['--max-steps', '1', 'Count the herons.'],
    ['--continue', 'Go on.'],
    ['--continue', 'And the egrets?'],
  ]
  const codes = []
  for (const run of runs) codes.push((await cli.dsh('-p', ...run)).code)
  expect([codes, cli.provider.rejections]).toEqual([[3, 0, 0], []])
  expect(cli.provider.requests).toHaveLength(replies.length)
  return cli.provider.requests.map(({ bytes }) => bytes)
}

async function refusals(llama, bodies) {
  const reasons = []
  for (const body of bodies) reasons.push(await llama.refusal(body))
  return reasons.filter(Boolean)
}

describe.skipIf(lacksLlama)("llama.cpp (needs llama-server and its source's chat templates: see .ci/run)", () => {
  test.each(Object.entries(TEMPLATES))(
    "every preset's requests to the model %s are taken",
    async (model, templates) => {
      const bodies = await Promise.all(PRESETS.map((preset) => requestsOf({ model, preset })))
      for (const template of templates) {
        const llama = await startLlama(template)
        for (const [at, preset] of PRESETS.entries()) {
          expect.soft(await refusals(llama, bodies[at]), `${preset} with ${template}`).toEqual([])
        }
        await llama.stop()
      }
    },
  )

  test.each([
    ['Mistral-Small-3.2-24B-Instruct-2506', /length 9/, { dialect: { userAfterResult: false } }, { callIds: 'nine' }],
    ['Mistral-Small-3.2-24B-Instruct-2506', /alternate/, { dialect: { callIds: 'nine' } }, { userAfterResult: false }],
    ['meta-llama-Llama-3.1-8B-Instruct', /single tool-calls/, { calls: [bash, bash] }, { parallelCalls: false }],
    [
      'openai-gpt-oss-120b',
      /Pattern must start/,
      { plugins: { rings: { use: './rings.ts' } }, dialect: { schemaHints: true } },
      { schemaHints: false },
    ],
  ])('%s refuses the wrong dialect with %s', async (template, reason, wrong, remedy) => {
    const [llama, refused, mended] = await Promise.all([
      startLlama(template),
      requestsOf({ preset: 'minimal', ...wrong }),
      requestsOf({ preset: 'minimal', ...wrong, dialect: { ...wrong.dialect, ...remedy } }),
    ])
    expect((await refusals(llama, refused)).join('\n')).toMatch(reason)
    expect(await refusals(llama, mended)).toEqual([])
  })
})
