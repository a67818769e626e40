package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/corral/corral/store"
	"github.com/corral/corral/store/redisstore"
)

const (
	redisURLVariable = "CORRAL_REDIS_URL"
	localRedis       = "redis://127.0.0.1:6379"
	// operatorTimeout allows for an operator who is further from Redis than the nodes.
	operatorTimeout = 5 * time.Second
)

// redisFlags are --redis, --prefix and --redis-password-file.
type redisFlags struct {
	flagURL, defaultURL string
	prefix              string
	passwordFile        string
}

// addRedisFlags declares the flags. otherwise tells the help's reader what
// happens when neither the flag nor the variable gives a URL.
func addRedisFlags(cmd *cobra.Command, otherwise string) *redisFlags {
	f := addRedisAddressFlags(cmd, otherwise)
	cmd.Flags().StringVar(&f.passwordFile, passwordFileFlag, "", "`file` with Redis's password, which may change (default $"+passwordFileVariable+")")
	return f
}

// addRedisAddressFlags is addRedisFlags for a command that takes its password only from the URL.
func addRedisAddressFlags(cmd *cobra.Command, otherwise string) *redisFlags {
	f := &redisFlags{}
	// The variable is not the flag's default, since help would print its password.
	cmd.Flags().StringVar(&f.flagURL, "redis", "", "Redis `URL` (default $"+redisURLVariable+", else "+otherwise+")")
	cmd.Flags().StringVar(&f.prefix, "prefix", "corral", "first part of every Redis key")
	return f
}

// addOperatorFlags declares the flags of a command that is no use without Redis.
func addOperatorFlags(cmd *cobra.Command, asJSON *bool) *redisFlags {
	f := addRedisFlags(cmd, localRedis)
	f.defaultURL = localRedis
	cmd.Flags().BoolVar(asJSON, "json", false, "print the result as JSON")
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		// An unset shell variable must not send the command to another Redis.
		if f.prefix == "" || cmd.Flags().Changed("redis") && f.flagURL == "" {
			return usagef("--redis and --prefix must not be empty")
		}
		return nil
	}
	return f
}

// url is empty if there is none. It may hold a password: never print it.
func (f *redisFlags) url() string {
	return cmp.Or(f.flagURL, os.Getenv(redisURLVariable), f.defaultURL)
}

// address is the part of a URL that may be printed, once redisstore has accepted it.
func (f *redisFlags) address() string {
	u, err := url.Parse(f.url())
	if err != nil {
		return "Redis"
	}
	return printable(u.Host + u.Path)
}

func (f *redisFlags) options() []redisstore.Option {
	options := []redisstore.Option{redisstore.WithPrefix(f.prefix), redisstore.WithSentinelAuth(sentinelAuth())}
	if f.passwordFile != "" {
		options = append(options, withPasswordFile("--"+passwordFileFlag, f.passwordFile))
	} else if path := os.Getenv(passwordFileVariable); path != "" {
		options = append(options, withPasswordFile("$"+passwordFileVariable, path))
	}
	return options
}

func sentinelAuth() (user, password string) {
	return os.Getenv("CORRAL_SENTINEL_USERNAME"), os.Getenv("CORRAL_SENTINEL_PASSWORD")
}

// open succeeds while Redis is down, as redisstore.Open does.
func (f *redisFlags) open(ctx context.Context, options ...redisstore.Option) (*redisstore.Store, error) {
	s, err := redisstore.Open(ctx, f.url(), append(f.options(), options...)...)
	return s, blameURL(err)
}

// blameURL makes a usage error of redisstore's complaint about a URL.
func blameURL(err error) error {
	if err != nil && strings.Contains(err.Error(), "malformed URL") {
		return usageError{err}
	}
	return err
}

// unknownCache explains the likeliest causes of a cache without a tag log.
func (f *redisFlags) unknownCache(name string) string {
	return fmt.Sprintf("no cache called %q is using %s with the prefix %q; check the name, --redis and --prefix", name, f.address(), f.prefix)
}

// openToChange opens the store, and returns it with the head of the cache's tag log. Without a log
// no entry is valid and no node is listening, so it fails with an error that begins with outcome.
func (f *redisFlags) openToChange(ctx context.Context, cache, outcome string) (*redisstore.Store, store.Stamp, error) {
	s, err := f.open(ctx, redisstore.WithTimeout(operatorTimeout))
	if err != nil {
		return nil, store.Stamp{}, err
	}
	log, err := s.TagLog(ctx, cache)
	switch {
	case err != nil:
		err = unconfirmed(err)
	case log.Head.Epoch == 0:
		err = errors.New(outcome + ": " + f.unknownCache(cache))
	default:
		return s, log.Head, nil
	}
	s.Close()
	return nil, store.Stamp{}, err
}

func unconfirmed(err error) error {
	return fmt.Errorf("not confirmed, so run it again once the cause is fixed: %w", err)
}
