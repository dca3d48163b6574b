// Fills the private stores from the user's, so that what is already downloaded needs no network. The work is done by a
// command in the sandbox: commands can write the cache, and so could lead a write of dsh's own elsewhere.
import { existsSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { entriesIn, textAt } from '../../lib/files.ts'
import { foldersUp, within } from '../../lib/paths.ts'
import { shellQuoted } from '../../lib/text.ts'
import type { Boundary } from '../../safety/permission/contract.ts'
import type { Redirect } from '../../safety/sandbox/contract.ts'
import { gradleSettings, mavenSettings } from './package-settings.ts'
import { canFill, canWrite, mavenRepository, storeFor, usersStores, type Host, type StoreName } from './stores.ts'

/**
 * Its arguments come in fives: `mirror FROM TO LINK COPY`, or `write TO TEXT - -`. The patterns are matched against
 * paths below FROM that start with a slash. A link to something that the user has removed goes first.
 */
const PROGRAM = String.raw`
sub entries { opendir my $folder, $_[0] or return; grep !/^\.\.?$/, readdir $folder }
sub parents { my $folder = $_[0] =~ s{/[^/]*$}{}r; -d $folder or parents($folder), mkdir $folder }
sub prune { -l $_[0] ? -e $_[0] || unlink $_[0] : -d _ && map prune("$_[0]/$_"), entries $_[0] }
sub put { parents $_[0]; open my $file, '>', "$_[0].$$" or return; print $file $_[1]; close $file and rename "$_[0].$$", $_[0] }
sub mirror {
  my ($from, $to, $link, $copy, $path) = @_;
  if ($path =~ $link) { lstat "$to$path" or parents("$to$path"), symlink "$from$path", "$to$path" }
  elsif (-d "$from$path") { mirror($from, $to, $link, $copy, "$path/$_") for $path && -l "$from$path" ? () : entries "$from$path" }
  elsif ($path =~ $copy and !-e "$to$path" || -M "$from$path" < -M "$to$path") {
    open my $file, '<', "$from$path" or return;
    put "$to$path", do { local $/; <$file> };
    chmod 0755, "$to$path" if -x "$from$path";
  }
}
while (my ($job, $from, $to, $link, $copy) = splice @ARGV, 0, 5) {
  if ($job eq 'write') { put $from, $to } else { prune $to; mirror $from, $to, qr/$link/, qr/$copy/, '' }
}`

const NOTHING = '(?!)'
const ALL = '^'
const atDepth = (depth: number): string => `^(/[^/.][^/]*){${depth}}$`
const GIT_OBJECTS = '/objects/(pack|[0-9a-f]{2})/'

/** A part of a store, what is linked in it because it never changes, and what is copied because it is written in place. */
type Part = readonly [path: string, link: string, copy?: string]

const PARTS: Record<StoreName, readonly Part[]> = {
  CARGO_HOME: [
    ['registry/cache', '\\.crate$'],
    ['registry/index', GIT_OBJECTS, ALL],
    ['git/db', GIT_OBJECTS, ALL],
  ],
  GOMODCACHE: [['cache/download', '\\.(zip|ziphash|mod|info)$|^/sumdb/.*/lookup/.*@', '/list$|^/sumdb/']],
  GOPATH: [
    ['bin', atDepth(1)],
    ['src', ALL],
    ['pkg/sumdb', NOTHING, ALL],
  ],
  GRADLE_USER_HOME: [
    ['wrapper/dists', '^(/[^/]+){3}(?<!\\.lck)$'],
    ['jdks', '^/[^/]+(?<!\\.lock)$'],
    ['init.d', ALL],
    ['init.gradle', ALL],
    ['init.gradle.kts', ALL],
  ],
  MAVEN_USER_HOME: [
    ['wrapper/dists', atDepth(2)],
    ['toolchains.xml', ALL],
  ],
  COREPACK_HOME: [['.', '^/v1/[^/]+/[^/]+$', '^/lastKnownGood']],
  PLAYWRIGHT_BROWSERS_PATH: [['.', '^/[^/]+-\\d+$']],
  HF_HOME: [['hub', '/blobs/[0-9a-f]+$|/snapshots/[^/]+/[^/]+$', '/refs/']],
  UV_PYTHON_INSTALL_DIR: [['.', atDepth(1)]],
}

/** These can hold many thousands of files, so they wait for a command that names the program, or a project that uses it. */
const LARGE: Partial<Record<StoreName, { program: RegExp; file: string }>> = {
  CARGO_HOME: { program: /\b(cargo|maturin|rust-analyzer)\b/, file: 'Cargo.toml' },
  GOMODCACHE: { program: /\bgo(pls)?\b/, file: 'go.mod' },
}

/** In the workspace, a folder above it, or one just below. */
function hasFile(cwd: string, name: string): boolean {
  const below = entriesIn(cwd).flatMap((entry) => (entry.isDirectory() ? join(cwd, entry.name) : []))
  return [...foldersUp(cwd), ...below].some((dir) => existsSync(join(dir, name)))
}

export interface Seeding {
  /** Whether a command line calls for it. */
  wanted(line: string): boolean
  readonly args: readonly string[]
}

/** The jobs for those of the parts that exist in `own`, which commands see at `from`. */
const mirrorJobs = (parts: readonly Part[], own: string, from: string, to: string): string[][] =>
  parts
    .filter(([path]) => existsSync(join(own, path)))
    .map(([path, link, copy = NOTHING]) => ['mirror', join(from, path), join(to, path), link, copy])

function jobsFor(name: StoreName, own: string, host: Host, boundary: Boundary, cwd: string): string[][] {
  const store = storeFor(name, own, boundary, true)
  if (store === own || !existsSync(own)) return []
  const parts = [...PARTS[name]]
  // Cargo reads each `.cargo` above the workspace anyway, and would join the lists of a file that it read twice.
  if (name === 'CARGO_HOME' && !(basename(own) === '.cargo' && within(dirname(own), cwd)))
    parts.push(['config.toml', ALL], ['config', ALL])
  const jobs = mirrorJobs(parts, own, own, store)
  const write = (file: string, text: string): number => jobs.push(['write', join(store, file), text, '', ''])
  if (name === 'GRADLE_USER_HOME') write('gradle.properties', gradleSettings(textAt(join(own, 'gradle.properties'))))
  if (name === 'MAVEN_USER_HOME') {
    const repository = [mavenRepository(host)].find((path) => path && !canWrite(boundary, path))
    write('settings.xml', mavenSettings(textAt(join(host.home, '.m2/settings.xml')), repository))
  }
  return jobs
}

/** The private store is at the user's own path, and theirs is beside it. */
const redirectedJobs = (name: StoreName, { folder, originals = '' }: Redirect): string[][] =>
  mirrorJobs(PARTS[name], folder, join(folder, originals), folder)

/** One for each store that the user has and commands cannot write. */
export function seedings(host: Host, boundary: Boundary, cwd: string, cargo?: Redirect): Seeding[] {
  if (!canFill(boundary, host)) return []
  return (Object.entries(usersStores(host)) as [StoreName, string][]).flatMap(([name, own]) => {
    const jobs = cargo && name === 'CARGO_HOME' ? redirectedJobs(name, cargo) : jobsFor(name, own, host, boundary, cwd)
    const args = jobs.flat()
    if (!args.length) return []
    const large = LARGE[name]
    const always = !large || hasFile(cwd, large.file)
    return { args, wanted: (line) => always || large.program.test(line) }
  })
}

export const scriptFor = (chosen: readonly Seeding[]): string =>
  `perl -e ${[PROGRAM, ...chosen.flatMap(({ args }) => args)].map(shellQuoted).join(' ')}`
