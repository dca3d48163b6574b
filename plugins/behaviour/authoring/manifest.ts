import type { DeclaredCommand, Manifest } from '../../launch/contract.ts'

const page = 'extend/plugins.md'
const packages = 'extend/packages.md'
const user = { name: 'user', description: "edit your own dsh.yaml, not the project's" }
const onlyUser = { name: 'user', description: 'only those in your own dsh.yaml' }
const yes = { name: 'yes', short: 'y', description: 'do not ask, even at a terminal' }
const boot: DeclaredCommand['boot'] = async (...given) => (await import('./startup.ts')).bootEditor(...given)

export const authoring: Manifest = {
  commands: [
    { name: 'config', description: 'inspect the config', heading: 'Set up' },
    {
      name: 'config dump',
      description: "print every plugin's settings, and where each value came from",
      host: 'headless',
      configFlags: true,
      examples: ['dsh config dump', 'dsh config dump --preset team'],
      exits: { 2: 'the config has a mistake' },
      page: 'guide/config.md',
      run: async (_, launch, launcher) => (await import('./startup-dump.ts')).dump(launcher.options(launch)),
    },
    { name: 'plugin', description: 'write, add and inspect plugins', heading: 'Set up' },
    {
      name: 'plugin new',
      usage: '<name>',
      description: 'scaffold a plugin with a test and editor types',
      host: 'manage',
      args: { name: "the plugin's name, and its folder's" },
      flags: [{ name: 'dir', value: '<dir>', description: 'where to put its folder (default: .dsh/plugins)' }],
      examples: ['dsh plugin new hello'],
      page,
      boot,
    },
    {
      name: 'plugin link',
      description: "link this dsh into the folder's node_modules, for a plugin's tests and editor types",
      host: 'manage',
      examples: ['dsh plugin link'],
      page,
      boot,
    },
    {
      name: 'plugin list',
      usage: '[word]',
      description: "show each plugin's state, source, services and bytes in the prompt",
      host: 'manage',
      args: { word: 'only those with this in their id or source' },
      flags: [{ name: 'json', description: 'print an array' }],
      configFlags: true,
      examples: ['dsh plugin list greet', 'dsh plugin list --preset minimal'],
      page,
    },
    {
      name: 'plugin add',
      usage: '<plugin>',
      description: 'add a plugin to dsh.yaml, and install it if it comes from elsewhere',
      host: 'manage',
      args: { plugin: "a file, a folder, a git URL, a tarball, an npm name, or a built-in's name" },
      flags: [
        { name: 'id', value: '<row>', description: "its id in dsh.yaml; a shipped plugin's id replaces that plugin" },
        user,
        // Under its own name, it would be taken for the flag that sets the sandbox's mode.
        {
          name: 'sandbox',
          key: 'confine',
          description: 'run its code in the sandbox, with no more access than a command',
        },
        yes,
      ],
      examples: [
        'dsh plugin add ./greet.ts',
        'dsh plugin add --user git+https://example.com/ada/birds.git#v1',
        'dsh plugin add @acme/dsh-plugin-birds@2',
        'dsh plugin add ./my-bash.ts --id tool-bash --user',
      ],
      page: packages,
      boot,
    },
    {
      name: 'plugin install',
      description: "install the packages that your dsh.yaml and the project's pin",
      host: 'manage',
      flags: [onlyUser, yes, 'trust'],
      examples: ['dsh plugin install'],
      page: packages,
      boot,
    },
    {
      name: 'plugin update',
      usage: '[row]',
      description: 'show what has changed in installed packages, and pin their newest versions',
      host: 'manage',
      args: { row: 'only the one with this id' },
      flags: [onlyUser, yes, 'trust'],
      examples: ['dsh plugin update', 'dsh plugin update birds'],
      page: packages,
      boot,
    },
    {
      name: 'plugin remove',
      usage: '<row>',
      description: 'remove a plugin from dsh.yaml, or switch off a shipped one',
      host: 'manage',
      args: { row: 'its id, as `dsh plugin list` shows it' },
      flags: [user],
      examples: ['dsh plugin remove greet'],
      page,
      boot,
    },
  ],
  complete: { plugin: () => 'files' },
}
