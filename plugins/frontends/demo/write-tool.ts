// The demo of the creator preset: the agent writes a tool with a card, mends a type error in it, and uses it.
import type { Scenario } from './scenario.ts'

const FILES = {
  'cart.js': '// TODO: merge repeated items\n// TODO: refuse a negative count\nexport const cart = []\n',
  'pay.js': '// TODO: round to cents\n// TODO: add tax\n// TODO: try again after a timeout\nexport function pay() {}\n',
  'ship.js': '// TODO: check the address\nexport function ship() {}\n',
}
const TABLE = 'File,Count,pay.js,3,cart.js,2,ship.js,1'

const WRONG = 'rows.map(([file, count]) => [file, count])'
const RIGHT = 'rows.map(([file, count]) => [file, String(count)])'
const SOURCE = `import { readdirSync, readFileSync } from 'node:fs'
import { definePlugin, Schema } from 'dsh'

export default definePlugin({
  name: 'tally',
  inject: ['tools'],
  apply(ctx) {
    ctx.tools.register({
      name: 'tally',
      description: 'Count a word in each file.',
      parameters: Schema.object({ word: Schema.string().required() }),
      readOnly: true,
      execute({ word }) {
        const count = (file) => readFileSync(file, 'utf8').split(word).length - 1
        const files = readdirSync('.').filter((file) => file.endsWith('.js'))
        return JSON.stringify(files.map((file) => [file, count(file)]))
      },
      present({ word }, { text }) {
        const rows: [string, number][] = JSON.parse(text).sort((a, b) => b[1] - a[1])
        const cells = ${WRONG}
        return { title: \`\${word} by file\`, table: [['File', 'Count'], ...cells] }
      },
    })
  },
})
`
const name = 'tally'
const call = { tool: name, args: { word: 'TODO' } }

export const writeTool: Scenario = {
  real: 'The type check, the sandbox and the tool that it writes',
  files: FILES,
  task: 'Where are the most TODOs? Give yourself a tool for that, and have it show me a table.',
  script: [
    {
      say: `I have no such tool, so I will write one.\n\n${SOURCE.replaceAll(/^(?=.)/gm, '    ')}`,
      tool: 'extension_define',
      args: { name, source: SOURCE },
      fails: true,
    },
    {
      say: `A card's cells are text, and I gave it numbers. I will mend that.\n\n    const cells = ${RIGHT}\n`,
      tool: 'extension_define',
      args: { name, source: SOURCE.replace(WRONG, RIGHT) },
    },
    { say: 'It runs in the sandbox, so nobody has to approve it.', tool: 'extension_run', args: { name } },
    { say: 'Now I have the tool.', ...call },
  ],
  answer: 'pay.js has the most, with 3. The tally tool stays for the rest of this session.',
  followup: 'make tally look in subfolders too',
  verdict(_, events) {
    const results = events.flatMap(({ type, data }) => (type === 'tool/result' ? data : []))
    if (results.some((result) => result.name === 'extension_run' && result.refused)) {
      const why = "No sandbox works on this machine, and without one the agent's code does not run unasked."
      return { good: false, text: `${why} To see how to get one, run: dsh doctor` }
    }
    const good = String(results.find((result) => result.name === name)?.card?.table) === TABLE
    return {
      good,
      text: `Verdict, from the log: the new tool ${good ? 'ran, and its table is right' : 'did not work'}.`,
    }
  },
}
