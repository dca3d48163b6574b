// A tool with which the model asks several questions as one form. Its parameters are a JSON Schema.
import { definePlugin } from 'dsh'

type Args = { title: string; questions: { text: string; options?: string[] }[] }

const question = {
  type: 'object',
  properties: { text: { type: 'string' }, options: { type: 'array', items: { type: 'string' }, minItems: 2 } },
  required: ['text'],
}

export default definePlugin({
  name: 'questionnaire',
  inject: ['tools', 'ui'],
  apply(ctx) {
    ctx.tools.register<Args>({
      name: 'questionnaire',
      description: 'Ask the user several questions at once. One with no options takes any text.',
      parameters: {
        type: 'object',
        properties: {
          title: { type: 'string' },
          questions: { type: 'array', items: question, minItems: 1, maxItems: 8 },
        },
        required: ['title', 'questions'],
      },
      readOnly: true,
      direct: true,
      summary: ({ title }) => title,
      async execute({ title, questions }, call) {
        const fields = questions.map(({ text, options }, at) => [
          `q${at + 1}`,
          { type: 'string', title: text, enum: options },
        ])
        const form = { type: 'object', properties: Object.fromEntries(fields) }
        const answers = await ctx.ui.ask(call, { text: title, form })
        if (!answers) return { content: 'The user gave no answers.', isError: true }
        return questions.map(({ text }, at) => `${text} ${answers[`q${at + 1}`] ?? '(skipped)'}`).join('\n')
      },
    })
  },
})
