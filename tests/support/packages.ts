// Git repositories, tarballs and an npm registry on loopback, for `dsh plugin add`.
import { execFileSync, spawn } from 'node:child_process'
import { createHash } from 'node:crypto'
import { once } from 'node:events'
import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { createServer } from 'node:http'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { startCli } from './cli.ts'

export const PASSWORD = 'hunter2-p4ss'

/** A plugin whose command /probe returns this expression. */
export const probe = (result, imports = '') => `import { definePlugin, Schema } from 'dsh'
${imports}
export default definePlugin({ name: 'probe', inject: ['commands'], Config: Schema.object({ word: Schema.string() }),
  apply: (ctx, config) => void ctx.commands.register({ name: 'probe', description: 'x', run: () => String(${result}) }) })`

/**
 * One server is the registry, serves `files` by path, and serves the repositories under /git/ and, behind a password,
 * under /private/. A path that starts with /hang/ is never answered.
 */
export async function startPackages(options) {
  const cli = await startCli(options)
  const [files, versions, requests] = [new Map(), new Map(), []]
  const repositories = join(cli.root, 'repositories')
  const env = { ...cli.env, GIT_CONFIG_GLOBAL: '/dev/null' }

  const server = createServer((request, response) => {
    const { pathname, search } = new URL(request.url, 'http://host')
    const [, top, rest] = /^\/([^/]*)(.*)/.exec(pathname)
    requests.push(decodeURIComponent(pathname))
    if (top === 'hang') return
    if (top === 'private' && request.headers.authorization !== `Basic ${btoa(`ada:${PASSWORD}`)}`)
      return response.writeHead(401, { 'www-authenticate': 'Basic realm="x"' }).end()
    const known = versions.get(decodeURIComponent(pathname.slice(1)))
    if (known) {
      const tags = { latest: Object.keys(known).at(-1) }
      return response.end(JSON.stringify({ name: known[tags.latest].name, 'dist-tags': tags, versions: known }))
    }
    if (files.has(pathname)) return response.end(files.get(pathname))
    if (top !== 'git' && top !== 'private') return response.writeHead(404).end('{}')
    const cgi = {
      GIT_PROJECT_ROOT: repositories,
      GIT_HTTP_EXPORT_ALL: '1',
      PATH_INFO: rest,
      QUERY_STRING: search.slice(1),
      REQUEST_METHOD: request.method,
      CONTENT_TYPE: request.headers['content-type'],
    }
    const backend = spawn('git', ['http-backend'], { env: { ...env, ...cgi }, stdio: ['pipe', 'pipe', 'ignore'] })
    request.pipe(backend.stdin.on('error', () => {}))
    void backend.stdout.toArray().then((chunks) => {
      const all = Buffer.concat(chunks)
      const end = all.indexOf('\r\n\r\n')
      const head = all.subarray(0, end).toString()
      const type = /Content-Type: (.*)/.exec(head)?.[1] ?? 'text/plain'
      response.writeHead(Number(/Status: (\d+)/.exec(head)?.[1] ?? 200), { 'content-type': type })
      response.end(all.subarray(end + 4))
    })
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  onTestFinished(() => void server.close().closeAllConnections())
  const url = `http://127.0.0.1:${server.address().port}`
  cli.put(join(cli.home, '.npmrc'), `registry=${url}/\nfetch-retries=0\n`)

  const fill = (folder, content) => {
    for (const [name, text] of Object.entries(content))
      cli.put(join(folder, name), typeof text === 'string' ? text : JSON.stringify(text))
  }
  const sh = (script, cwd) => execFileSync('sh', ['-ec', script], { cwd, env, encoding: 'utf8' }).trim()
  let count = 0
  /** `script` runs in the folder `package` before it is packed, and `flags` go to tar. */
  function tarball(content, script = '', flags = '') {
    const folder = join(cli.root, 'packed', String(count++))
    fill(join(folder, 'package'), content)
    sh(`cd package\n${script}\ncd ..; tar -czf x.tgz ${flags} package`, folder)
    return readFileSync(join(folder, 'x.tgz'))
  }
  const store = join(cli.env.DSH_HOME, 'packages/v1')
  return {
    ...cli,
    url,
    files,
    requests,
    repositories,
    store,
    sh,
    tarball,
    stored: () => (existsSync(store) ? readdirSync(store) : []),
    /** Returns the commit. */
    commit(name, content, script = '') {
      fill(join(repositories, name), content)
      const commit = 'git add -Af; git -c user.name=a -c user.email=a@b commit -qm x; git rev-parse HEAD'
      return sh(`test -d .git || git init -qb main\n${script}\n${commit}`, join(repositories, name))
    },
    /** Returns the tarball's integrity. */
    publish(manifest, content = {}) {
      const { name, version } = manifest
      const bytes = tarball({ 'package.json': manifest, ...content })
      const path = `/${name}/-/${name.split('/').at(-1)}-${version}.tgz`
      const integrity = `sha512-${createHash('sha512').update(bytes).digest('base64')}`
      files.set(path, bytes)
      versions.set(name, {
        ...versions.get(name),
        [version]: { ...manifest, dist: { tarball: url + path, integrity } },
      })
      return integrity
    },
    /** What a command that must succeed prints. */
    async ok(...args) {
      const { code, stdout, stderr } = await cli.dsh(...args)
      expect(code, stdout + stderr).toBe(0)
      return stdout
    },
  }
}
