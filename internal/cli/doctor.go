package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mitchellh/go-wordwrap"
	"github.com/spf13/cobra"

	"github.com/corral/corral/store/redisstore"
)

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check how well a Redis suits Corral",
		Long: `Doctor checks the URL, credentials, TLS, round trip, topology, Sentinels,
demotion, version, eviction policy, persistence, permissions, scripting, writes,
tracking and long pipelines, and says what each finding means. Run it with the
URL that the service uses, from where the service runs.

It exits 1 if a check fails; warnings leave the status at 0. It changes no
setting, and writes one key under the prefix, which it then deletes.`,
		Example: `  corral doctor --redis redis://cache.internal:6379
  CORRAL_REDIS_URL=rediss://app:password@cache.internal corral doctor --json`,
		Args: noArgs("--redis URL"),
	}
	var asJSON bool
	redis := addOperatorFlags(cmd, &asJSON)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings, err := redisstore.Diagnose(cmd.Context(), redis.url(), redis.options()...)
		if err != nil {
			return blameURL(err)
		}
		failed := slices.ContainsFunc(findings, func(f redisstore.Finding) bool { return f.Level == "fail" })
		if asJSON {
			err = writeJSON(cmd.OutOrStdout(), map[string]any{"redis": redis.address(), "ok": !failed, "findings": findings})
		} else {
			err = printFindings(cmd.OutOrStdout(), redis.address(), findings)
		}
		if failed {
			return errors.New("caches cannot use this Redis as it is")
		}
		return err
	}
	return cmd
}

func printFindings(w io.Writer, address string, findings []redisstore.Finding) error {
	const margin = "\n                   "
	var out strings.Builder
	fmt.Fprintf(&out, "Redis at %s\n\n", address)
	for _, f := range findings {
		text := printable(f.Found) + "\n" + wordwrap.WrapString(f.Meaning, 60)
		fmt.Fprintf(&out, "%-4s  %-11s  %s\n", f.Level, f.Check, strings.ReplaceAll(text, "\n", margin))
	}
	_, err := io.WriteString(w, out.String())
	return err
}
