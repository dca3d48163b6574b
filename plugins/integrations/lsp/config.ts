import { Schema, type Infer, type JsonObject } from 'dsh'

const words = Schema.array(Schema.string().required())

const Server = Schema.object({
  command: words.description('The program and its arguments. It must speak on stdin and stdout.'),
  extensions: words.description('The endings of its files, such as .c.'),
  roots: words.description("Names that mark a project's root. The nearest folder with one is taken."),
  languageId: Schema.string().description("The protocol's name for the language. By default, the server's name."),
  env: Schema.dict(Schema.string()).description('Variables for its process.'),
  options: Schema.dict(Schema.any<JsonObject[string]>()).description('Its initializationOptions.'),
  settings: Schema.dict(Schema.any<JsonObject[string]>()).description('What it gets when it asks for its settings.'),
})

export const Config = Schema.object({
  servers: Schema.dict(Schema.union([false, Server])).description(
    'Language servers by name. typescript, python, go and rust are built in, and false switches one off.',
  ),
  waitSeconds: Schema.number().min(0).max(600).default(2).description('How long an edit waits for its errors.'),
  idleSeconds: Schema.number().min(0.1).max(86_400).default(600).description('How long an unused server is kept.'),
  unconfined: Schema.boolean()
    .default(false)
    .description('In danger-full-access, run servers on the host if no sandbox works.'),
})

export type Config = Infer<typeof Config>
export type Written = Infer<typeof Server>
