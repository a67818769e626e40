// Package cli holds the commands of the corral program, one to a file.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

const (
	exitOK      = 0
	exitFailure = 1
	exitUsage   = 2
)

func commands() []*cobra.Command {
	return []*cobra.Command{
		newDrillCommand(),
		newWarmCommand(),
		newProxyCommand(),
		newTopCommand(),
		newInspectCommand(),
		newInvalidateCommand(),
		newOutboxCommand(),
		newModeCommand(),
		newDoctorCommand(),
	}
}

// Main runs the process's command line and returns its exit status. The first
// interrupt asks the command to stop; a second one ends the process.
func Main() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop)
	return Run(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
}

// Run runs one command line and returns its exit status: 0 for success, 1 for
// failure and 2 for a mistake in the command line.
func Run(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "corral",
		Short:         "Keep a database alive when its cache fails it",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetArgs(append([]string{}, args...)) // given nil, cobra would read os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	// Cobra's own errors have no type, but all come before a command starts.
	started := false
	root.AddCommand(commands()...)
	noteStart(root, &started)

	refuseUnknownTopics(root)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return exitOK
	}
	_, _ = fmt.Fprintf(stderr, "%s: %s\n", cmd.CommandPath(), withoutCredentials(err.Error(), args))
	if _, isUsage := errors.AsType[usageError](err); started && !isUsage {
		return exitFailure
	}
	_, _ = fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	return exitUsage
}

// noteStart has every command below parent set started when it begins to run.
func noteStart(parent *cobra.Command, started *bool) {
	for _, cmd := range parent.Commands() {
		run := cmd.RunE
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			*started = true
			return run(cmd, args)
		}
		noteStart(cmd, started)
	}
}

// withoutCredentials shortens each URL of args that may hold a password. An
// error about a misplaced argument quotes it, and may end up in a log.
func withoutCredentials(message string, args []string) string {
	for _, arg := range args {
		if _, rest, _ := strings.Cut(arg, "://"); strings.ContainsAny(rest, "@?") {
			quoted := strconv.Quote(rest)
			message = strings.NewReplacer(rest, "...", quoted[1:len(quoted)-1], "...").Replace(message)
		}
	}
	return message
}

// refuseUnknownTopics keeps cobra's own commands from answering a mistake with
// their help and status 0.
func refuseUnknownTopics(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	help, _, _ := root.Find([]string{"help"})
	help.Args = func(_ *cobra.Command, args []string) error {
		_, _, err := root.Find(args)
		return err
	}
	completion, _, _ := root.Find([]string{"completion"})
	completion.RunE = func(*cobra.Command, []string) error { return usagef("give a shell: bash, zsh, fish or powershell") }
}

// noArgs is cobra.NoArgs, but does not print what may be a URL with a password.
func noArgs(flags string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 0 {
			return errors.New("it takes only flags, such as " + flags)
		}
		return nil
	}
}

// usageError is a mistake in the command line that a command found itself.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
