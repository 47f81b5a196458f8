version: "2"

run:
  tests: true
  build-tags:
    - kubernetes
    - vm
    - install

linters:
  default: standard
  enable:
    - bodyclose
    - containedctx
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    misspell:
      locale: UK
      # Comments only: names and strings on the AWS wire are American.
      mode: restricted
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        # One rule for each folder of internal/, from the top down. Each allows its own folder and those below it,
        # except agent, which only cmd/muster starts. Tests may wire in whatever they need.
        cli:
          files: ["**/internal/cli/**", "!$test"]
          list-mode: lax
          deny: &upwards
            - pkg: github.com/muster-hpc/muster/internal/
              desc: a folder imports only those below it; see docs/development/architecture.md
          allow:
            - &cli github.com/muster-hpc/muster/internal/cli
            - &server github.com/muster-hpc/muster/internal/server
            - &console github.com/muster-hpc/muster/internal/console
            - &api github.com/muster-hpc/muster/internal/api
            - &cloudformation github.com/muster-hpc/muster/internal/cloudformation
            - &pcs github.com/muster-hpc/muster/internal/pcs
            - &aws github.com/muster-hpc/muster/internal/aws
            - &provider github.com/muster-hpc/muster/internal/provider
            - &slurm github.com/muster-hpc/muster/internal/slurm
            - &protocol github.com/muster-hpc/muster/internal/protocol
            - &lib github.com/muster-hpc/muster/internal/lib
        server:
          files: ["**/internal/server/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*server, *console, *api, *cloudformation, *pcs, *aws, *provider, *slurm, *protocol, *lib]
        console:
          files: ["**/internal/console/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*console, *api, *cloudformation, *pcs, *aws, *provider, *slurm, *protocol, *lib]
        api:
          files: ["**/internal/api/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*api, *cloudformation, *pcs, *aws, *provider, *slurm, *protocol, *lib]
        cloudformation:
          files: ["**/internal/cloudformation/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*cloudformation, *pcs, *aws, *provider, *slurm, *protocol, *lib]
        pcs:
          files: ["**/internal/pcs/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*pcs, *aws, *provider, *slurm, *protocol, *lib]
        aws:
          files: ["**/internal/aws/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*aws, *provider, *slurm, *protocol, *lib]
        provider:
          files: ["**/internal/provider/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*provider, *slurm, *protocol, *lib]
        agent:
          files: ["**/internal/agent/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [github.com/muster-hpc/muster/internal/agent, *slurm, *protocol, *lib]
        slurm:
          files: ["**/internal/slurm/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*slurm, *protocol, *lib]
        protocol:
          files: ["**/internal/protocol/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*protocol, *lib]
        lib:
          files: ["**/internal/lib/**", "!$test"]
          list-mode: lax
          deny: *upwards
          allow: [*lib]
        real-providers:
          files: [$all, "!$test", "!${config-path}/{bench,cmd,test}/**", "!**/internal/{cli,server,provider}/**"]
          deny:
            - pkg: github.com/muster-hpc/muster/internal/provider/local
              desc: &by-interface only the server and the CLI choose a provider; use the provider interface
            - pkg: github.com/muster-hpc/muster/internal/provider/kubernetes
              desc: *by-interface
        aws-clients:
          files:
            - $all
            - "!$test"
            - "!${config-path}/{bench,test}/**"
          deny:
            - pkg: github.com/aws/aws-sdk-go-v2/service/
              desc: the binary is the first process of every node, and the service clients are large
  exclusions:
    presets:
      - std-error-handling

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
