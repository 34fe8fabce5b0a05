version: "2"

run:
  allow-serial-runners: true

linters:
  # errcheck, govet, ineffassign, staticcheck and unused, and these:
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - makezero
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - wastedassign
  disable:
    - govet # `make lint` runs the toolchain's own
  settings:
    exhaustive:
      default-signifies-exhaustive: true
      ignore-types: 'protowire\.Number$' # field numbers are not an enum
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
  exclusions:
    presets:
      - std-error-handling # Close, Flush and printing

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
