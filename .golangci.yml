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
        domain:
          files:
            - "**/internal/{access,account,backup,cluster,cost,diagnosis,downtime,evidence,fleet,guard,image,inventory,ledger,mask,objects,policy,problem,provider,resource,rights,site,slurm,stack,store,template}/**"
            - "!$test"
          deny:
            - pkg: github.com/muster-hpc/muster/internal/api
              desc: requests flow down; the domain does not know the APIs
            - pkg: github.com/muster-hpc/muster/internal/wire
              desc: wire protocols stay at the HTTP edge
            - pkg: github.com/muster-hpc/muster/internal/cli
              desc: the CLI is a client of the domain
            - pkg: github.com/muster-hpc/muster/internal/server
              desc: the server wires the domain together, not the reverse
        local-provider:
          files:
            - $all
            - "!**/cmd/muster/**"
            - "!**/internal/{cli,server}/**"
            - "!**/internal/provider/local/**"
          deny:
            - pkg: github.com/muster-hpc/muster/internal/provider/local
              desc: only the server and the CLI choose a provider; use the provider interface
        agent:
          files:
            - "**/internal/agent/**"
          deny:
            - pkg: github.com/muster-hpc/muster/internal/store
              desc: the agent reaches the server's state only over the network
            - pkg: github.com/muster-hpc/muster/internal/cluster
              desc: the agent reaches the server's state only over the network
            - pkg: github.com/muster-hpc/muster/internal/fleet
              desc: the agent reaches the server's state only over the network
        console:
          files:
            - "**/internal/console/**"
          deny:
            - pkg: github.com/muster-hpc/muster/internal/store
              desc: the console is a client of the API
            - pkg: github.com/muster-hpc/muster/internal/fleet
              desc: the console is a client of the API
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
