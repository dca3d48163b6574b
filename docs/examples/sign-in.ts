// A provider with its own sign-in, by OAuth's device flow: run /login, then use `--model acme/large`.
import { setTimeout as sleep } from 'node:timers/promises'
import { definePlugin, DshError, Schema } from 'dsh'

type Reply = Partial<Record<'device_code' | 'user_code' | 'verification_uri' | 'access_token' | 'error', string>>

export default definePlugin({
  name: 'sign-in',
  inject: ['models', 'commands', 'credentials', 'ui'],
  Config: Schema.object({ url: Schema.string().required(), clientId: Schema.string().default('dsh') }),
  apply(ctx, { url, clientId }) {
    const models = { large: { contextWindow: 128_000 } }
    ctx.models.addProvider('acme', {
      api: 'openai-chat',
      baseUrl: `${url}/v1`,
      apiKeyEnv: 'ACME_TOKEN',
      signIn: '/login',
      models,
    })

    ctx.commands.register({
      name: 'login',
      description: 'Sign in to Acme',
      async run(_, agent, signal) {
        async function post(path: string, fields: Record<string, string> = {}): Promise<Reply & { interval?: number }> {
          const body = new URLSearchParams({ client_id: clientId, ...fields })
          return (await fetch(url + path, { method: 'POST', body, signal })).json() as Promise<Reply>
        }
        let { device_code, user_code, verification_uri, interval = 5, error } = await post('/oauth/device')
        if (!device_code) throw new DshError('auth', `Acme began no sign-in: ${error}`)
        ctx.ui.note(agent, `Open ${verification_uri} and enter ${user_code}`)
        for (;;) {
          await sleep(interval * 1000, undefined, { signal })
          const reply = await post('/oauth/token', {
            grant_type: 'urn:ietf:params:oauth:grant-type:device_code',
            device_code,
          })
          // Once stored, the token is redacted everywhere and kept from commands.
          if (reply.access_token) return ctx.credentials.set('ACME_TOKEN', reply.access_token).then(() => 'Signed in.')
          if (reply.error === 'slow_down') interval += 5
          else if (reply.error !== 'authorization_pending') throw new DshError('auth', `Acme refused: ${reply.error}`)
        }
      },
    })
  },
})
