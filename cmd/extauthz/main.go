// Command extauthz is a rate-limit service for Envoy and Istio.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
)

const (
	exitFailure = 1
	exitUsage   = 2
)

type commands struct {
	Serve    serveCmd    `cmd:"" help:"Run a node."`
	Check    checkCmd    `cmd:"" help:"Validate rule files."`
	Explain  explainCmd  `cmd:"" help:"Say which rule a call meets, or where matching stops and what comes closest."`
	Replay   replayCmd   `cmd:"" help:"Run an Envoy access log through rules: who would have been refused, and by which."`
	Generate generateCmd `cmd:"" help:"Print the proxy configuration that rules need."`
	Status   statusCmd   `cmd:"" help:"Show a running cluster: peers, rule versions, loads, faults and the most refused clients."`
	Version  versionCmd  `cmd:"" help:"Print the version and commit."`
}

// An environment is what a command may use of its process.
type environment struct {
	ctx            context.Context // ends when the process is asked to stop
	stdout, stderr io.Writer
}

// errReported fails a command that has already said why.
var errReported = errors.New("failure already reported")

// A usageError is wrong usage that shows only once a command runs.
type usageError struct{ error }

func main() { os.Exit(runProcess()) }

func runProcess() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	env := &environment{ctx: ctx, stdout: os.Stdout, stderr: os.Stderr}
	if standsIn(os.Args) {
		return runStandIn(env)
	}
	return run(os.Args[1:], env)
}

// run carries out a command line and returns the exit code.
func run(args []string, env *environment) int {
	helped := false
	parser := kong.Must(&commands{},
		kong.Name("extauthz"),
		kong.Description("A rate-limit service for Envoy and Istio."),
		kong.DefaultEnvars("EXTAUTHZ"),
		kong.Writers(env.stdout, env.stderr),
		kong.Exit(func(int) { helped = true }),
	)
	command, err := parser.Parse(args)
	if helped {
		return 0
	}
	if err != nil {
		parser.Errorf("%v (see extauthz --help)", err)
		return exitUsage
	}
	if err := command.Run(env); err != nil {
		if !errors.Is(err, errReported) {
			parser.Errorf("%v", err)
		}
		if errors.As(err, new(usageError)) {
			return exitUsage
		}
		return exitFailure
	}
	return 0
}

// printJSON writes a command's report for programs.
func printJSON[T any](w io.Writer, report T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}
