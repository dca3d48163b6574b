description: "A program's own agent, from createAgent({ bare: true })"
extends: ./sdk.yaml
plugins:
  trust: { config: { bare: true } }
  # These two read the config of servers and agents that a bare agent never starts.
  mcp-scripts: false
  acp-scripts: false
  # A snapshot reads the whole workspace.
  checkpoint: false
  rewind: false
  git-rewind: false
